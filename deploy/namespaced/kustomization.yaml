# Narrows deploy/ for an operator that runs with --namespace. docs/install.md shows the overlay that uses it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- namespace-role.yaml
patches:
- patch: |
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: estate-operator
    rules:
    # An Estate that another process serves may own an object, or be about to take it over.
    - apiGroups: [estate.dev]
      resources: [estates]
      verbs: [get, list, watch]
    # Only one whose account may write the object can delay its delete.
    - apiGroups: [authorization.k8s.io]
      resources: [subjectaccessreviews]
      verbs: [create]
    - apiGroups: [estate.dev]
      resources: [clusterducktypes]
      verbs: [list, watch]
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      verbs: [list, watch]
    - apiGroups: [apiregistration.k8s.io]
      resources: [apiservices]
      verbs: [list, watch]
    - apiGroups: [""]
      resources: [namespaces]
      verbs: [list, watch]
- patch: |
    $patch: delete
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: estate-platform
