# `kubectl delete estate --cascade=orphan` leaves only the finalizer "orphan" as a sign, and the garbage collector
# removes that within moments. This keeps it until the operator has copied the wish into spec.deletionPolicy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: estate-cascade-orphan
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [estate.dev], apiVersions: ["*"], resources: [estates], operations: [UPDATE]}
  matchConditions:
  - name: is-deleted-with-cascade-orphan
    expression: >-
      has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.finalizers) &&
      'orphan' in oldObject.metadata.finalizers
  validations:
  - expression: >-
      !has(object.metadata.finalizers) || 'orphan' in object.metadata.finalizers ||
      !('estate.dev/members' in object.metadata.finalizers) || object.spec.deletionPolicy == 'Release'
    message: "the finalizer orphan stays until spec.deletionPolicy is Release, which the operator sets"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: estate-cascade-orphan
spec:
  policyName: estate-cascade-orphan
  validationActions: [Deny]
