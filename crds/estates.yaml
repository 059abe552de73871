# Made by `make generate` from operator/estate/model/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: estates.estate.dev
spec:
  group: estate.dev
  scope: Namespaced
  names:
    kind: Estate
    listKind: EstateList
    plural: estates
    singular: estate
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Applied
      type: integer
      jsonPath: .status.summary.applied
    - name: Declared
      type: integer
      jsonPath: .status.summary.declared
    - name: Conflicts
      type: integer
      jsonPath: .status.summary.conflicts
    - name: Held
      type: integer
      jsonPath: .status.summary.held
    - name: Revision
      type: string
      jsonPath: .status.shortRevision
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Healthy
      type: string
      jsonPath: .status.conditions[?(@.type=="Healthy")].status
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: An Estate keeps the manifests of one source applied, within a scope, under a field manager of its own.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            required:
            - source
            type: object
            x-kubernetes-validations:
            - message: policy.strays needs scope.kinds, and scope.namespaces without globs
              rule: '!has(self.policy) || !has(self.policy.strays) || self.policy.strays == ''Ignore'' || (has(self.scope)
                && has(self.scope.kinds) && size(self.scope.kinds) > 0 && (!has(self.scope.namespaces) || self.scope.namespaces.all(n,
                !n.contains(''*'') && !n.contains(''?''))))'
            - message: 'rollback: OnFailure needs a history.limit of at least 1'
              rule: '!has(self.rollback) || self.rollback == ''Never'' || !has(self.history) || !has(self.history.limit) ||
                self.history.limit > 0'
            - message: a commit status needs source.git or source.artifact
              rule: '!has(self.notify) || has(self.source.git) || has(self.source.artifact) || self.notify.all(r, !(r.type
                in [''github'', ''gitlab'', ''gitea'']))'
            properties:
              source:
                description: Where the manifests come from.
                type: object
                x-kubernetes-validations:
                - message: set exactly one of inline, configMap, git, oci, http, helm, artifact
                  rule: '(has(self.inline) ? 1 : 0) + (has(self.configMap) ? 1 : 0) + (has(self.git) ? 1 : 0) + (has(self.oci)
                    ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.helm) ? 1 : 0) + (has(self.artifact) ? 1 : 0) == 1'
                - message: the field verify needs a git source, an oci source, or a helm source with an oci:// repository
                  rule: '!has(self.verify) || has(self.git) || has(self.oci) || (has(self.helm) && self.helm.repository.startsWith(''oci://''))'
                - message: the field verify.require needs a git source, and for a tag, ref.tag or ref.semver
                  rule: '!has(self.verify) || !has(self.verify.require) || (has(self.git) && (self.verify.require == ''Commit''
                    || (has(self.git.ref) && (has(self.git.ref.tag) || has(self.git.ref.semver)))))'
                properties:
                  inline:
                    description: Manifests as YAML text, of at most 1,400,000 bytes.
                    type: string
                    x-kubernetes-validations:
                    - message: over 1,400,000 bytes leaves no room for status; use another kind of source
                      rule: size(bytes(self)) <= 1400000
                  configMap:
                    description: A ConfigMap in which each key is a file.
                    required:
                    - name
                    type: object
                    properties:
                      name:
                        description: The object's name, in the Estate's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                  git:
                    description: A git repository.
                    required:
                    - url
                    type: object
                    properties:
                      url:
                        description: An https://, http:// or ssh:// address, or [user@]host:path.
                        maxLength: 2048
                        minLength: 1
                        type: string
                      ref:
                        description: 'What to check out. Default: the repository''s default branch.'
                        type: object
                        x-kubernetes-validations:
                        - message: set one of branch, tag, semver and commit
                          rule: '(has(self.branch) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) + (has(self.commit)
                            ? 1 : 0) <= 1'
                        properties:
                          branch:
                            description: Follow this branch.
                            maxLength: 255
                            minLength: 1
                            type: string
                          tag:
                            description: Follow this tag.
                            maxLength: 255
                            minLength: 1
                            type: string
                          semver:
                            description: Follow the highest tag in this range, such as "1.x".
                            maxLength: 255
                            minLength: 1
                            type: string
                          commit:
                            description: Stay on this commit, written in full.
                            pattern: ^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$
                            type: string
                      secretRef:
                        description: A Secret with the credentials.
                        required:
                        - name
                        type: object
                        properties:
                          name:
                            description: The object's name, in the Estate's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                      submodules:
                        default: false
                        description: Fetch submodules too.
                        type: boolean
                  oci:
                    description: An artifact in an OCI registry.
                    required:
                    - url
                    type: object
                    properties:
                      url:
                        description: oci://host/repository, without a tag.
                        maxLength: 2048
                        minLength: 1
                        pattern: ^oci://
                        type: string
                      ref:
                        description: 'What to pull. Default: the tag "latest".'
                        type: object
                        x-kubernetes-validations:
                        - message: set one of tag, semver and digest
                          rule: '(has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) + (has(self.digest) ? 1 : 0) <= 1'
                        properties:
                          tag:
                            description: Follow this tag.
                            maxLength: 255
                            minLength: 1
                            type: string
                          semver:
                            description: Follow the highest tag in this range, such as "1.x".
                            maxLength: 255
                            minLength: 1
                            type: string
                          digest:
                            description: Stay on this manifest digest.
                            pattern: ^sha256:[0-9a-f]{64}$
                            type: string
                      secretRef:
                        description: 'A Secret with the credentials: a Docker config, or a username and password.'
                        required:
                        - name
                        type: object
                        properties:
                          name:
                            description: The object's name, in the Estate's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                      insecure:
                        default: false
                        description: Use plain HTTP for the registry.
                        type: boolean
                  http:
                    description: A file or an archive on a web server.
                    required:
                    - url
                    type: object
                    properties:
                      url:
                        description: The address of a YAML or JSON file, a tar, either of them gzipped, or a zip.
                        maxLength: 2048
                        minLength: 1
                        pattern: ^https?://
                        type: string
                      sha256:
                        description: Refuse a download that has another digest.
                        pattern: ^(sha256:)?[0-9a-fA-F]{64}$
                        type: string
                      secretRef:
                        description: A Secret with the credentials.
                        required:
                        - name
                        type: object
                        properties:
                          name:
                            description: The object's name, in the Estate's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                  helm:
                    description: A chart in a chart repository or a registry.
                    required:
                    - repository
                    - chart
                    type: object
                    properties:
                      repository:
                        description: A chart repository (https://) or a registry path (oci://).
                        maxLength: 2048
                        minLength: 1
                        pattern: ^(https?|oci)://
                        type: string
                      chart:
                        description: The chart's name.
                        maxLength: 255
                        minLength: 1
                        type: string
                      version:
                        default: '*'
                        description: A version, or a range such as "6.x".
                        maxLength: 255
                        minLength: 1
                        type: string
                      secretRef:
                        description: A Secret with the credentials.
                        required:
                        - name
                        type: object
                        properties:
                          name:
                            description: The object's name, in the Estate's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                      insecure:
                        default: false
                        description: Use plain HTTP for an oci:// registry.
                        type: boolean
                  artifact:
                    description: Any object that publishes status.artifact, such as a Flux source.
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                    properties:
                      apiVersion:
                        description: The object's API version, such as source.toolkit.fluxcd.io/v1.
                        maxLength: 255
                        minLength: 1
                        type: string
                      kind:
                        description: The object's kind, such as GitRepository.
                        maxLength: 255
                        minLength: 1
                        type: string
                      name:
                        description: The object's name, in the Estate's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                  path:
                    default: .
                    description: A folder or file inside the source. A folder may hold plain manifests, a kustomization or
                      a chart.
                    maxLength: 1024
                    type: string
                  verify:
                    description: Take only revisions that a trusted key has signed.
                    required:
                    - secretRef
                    type: object
                    properties:
                      secretRef:
                        description: 'A Secret with the trusted public keys: SSH or OpenPGP keys for git, and cosign keys
                          for a registry.'
                        required:
                        - name
                        type: object
                        properties:
                          name:
                            description: The object's name, in the Estate's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                      require:
                        description: 'For git, what must be signed. Default: the commit; when a tag is followed, either the
                          tag or the commit.'
                        enum:
                        - Commit
                        - Tag
                        - TagAndCommit
                        type: string
              values:
                description: Values for a chart. They win over valuesFrom.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFiles:
                description: Files of the source with values for a chart. Later ones win, and valuesFrom wins over them.
                maxItems: 64
                type: array
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
              valuesFrom:
                description: ConfigMaps and Secrets with values for a chart. Later ones win.
                maxItems: 64
                type: array
                items:
                  type: object
                  x-kubernetes-validations:
                  - message: set one of configMap and secret
                    rule: '(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) == 1'
                  properties:
                    configMap:
                      description: A ConfigMap in the Estate's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    secret:
                      description: A Secret in the Estate's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    key:
                      description: 'The key to read. Default: values.yaml for valuesFrom, and every key for substituteFrom.'
                      maxLength: 255
                      minLength: 1
                      type: string
                    optional:
                      description: Skip this entry if the object or its key does not exist.
                      type: boolean
                    targetPath:
                      description: 'Where the key''s text goes in the values, as in --set. It wins over spec.values. Default:
                        a whole values file.'
                      maxLength: 250
                      minLength: 1
                      type: string
              release:
                description: The release name and namespace that a chart is rendered with.
                type: object
                properties:
                  name:
                    description: 'What the chart sees as .Release.Name. Default: the Estate''s name.'
                    maxLength: 53
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: 'What the chart sees as .Release.Namespace. Default: scope.defaultNamespace.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
              kustomize:
                description: Changes made with kustomize to plain files, a kustomization or a chart's output.
                type: object
                properties:
                  namespace:
                    description: Moves every namespaced object here, also one that names another namespace.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  components:
                    description: Folders of the source with kustomize components, relative to source.path.
                    maxItems: 64
                    type: array
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                  patches:
                    description: Patches, applied in order after those of the source.
                    maxItems: 256
                    type: array
                    items:
                      required:
                      - patch
                      type: object
                      properties:
                        patch:
                          description: A strategic merge patch or a JSON patch, as YAML text.
                          minLength: 1
                          type: string
                        target:
                          description: 'The objects to patch. Default: the one that a strategic merge patch names.'
                          type: object
                          properties:
                            group:
                              description: A regular expression for the API group.
                              maxLength: 1024
                              type: string
                            version:
                              description: A regular expression for the API version.
                              maxLength: 1024
                              type: string
                            kind:
                              description: A regular expression for the kind.
                              maxLength: 1024
                              type: string
                            name:
                              description: A regular expression for the name.
                              maxLength: 1024
                              type: string
                            namespace:
                              description: A regular expression for the namespace.
                              maxLength: 1024
                              type: string
                            labelSelector:
                              description: A label selector, such as "tier in (web, api)".
                              maxLength: 1024
                              type: string
                            annotationSelector:
                              description: A selector for annotations, written like a label selector.
                              maxLength: 1024
                              type: string
                  images:
                    description: Images to rename or to pin.
                    maxItems: 256
                    type: array
                    items:
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The image to change, without a tag.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        newName:
                          description: Its new name.
                          maxLength: 1024
                          type: string
                        newTag:
                          description: Its new tag.
                          maxLength: 1024
                          type: string
                        digest:
                          description: Its new digest.
                          maxLength: 1024
                          type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for every object's own metadata. Selectors and pod templates stay as they are.
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for every object's own metadata.
                    type: object
                  namePrefix:
                    description: A prefix for every name, and for the references to it.
                    maxLength: 200
                    type: string
                  nameSuffix:
                    description: A suffix for every name, and for the references to it.
                    maxLength: 200
                    type: string
              substitute:
                additionalProperties:
                  type: string
                description: Values for ${NAME} in the manifests. These win over substituteFrom.
                type: object
              substituteFrom:
                description: ConfigMaps and Secrets whose keys are names to substitute. Later ones win.
                maxItems: 64
                type: array
                items:
                  type: object
                  x-kubernetes-validations:
                  - message: set one of configMap and secret
                    rule: '(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) == 1'
                  properties:
                    configMap:
                      description: A ConfigMap in the Estate's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    secret:
                      description: A Secret in the Estate's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    key:
                      description: 'The key to read. Default: values.yaml for valuesFrom, and every key for substituteFrom.'
                      maxLength: 255
                      minLength: 1
                      type: string
                    optional:
                      description: Skip this entry if the object or its key does not exist.
                      type: boolean
              substituteMode:
                default: Strings
                description: Strings replaces known names in string values. Flux substitutes in the YAML text, like Flux's
                  postBuild.
                enum:
                - Strings
                - Flux
                type: string
              decryption:
                description: Decrypt SOPS files with age keys.
                required:
                - secretRef
                type: object
                properties:
                  secretRef:
                    description: A Secret whose keys ending in .agekey hold age identities.
                    required:
                    - name
                    type: object
                    properties:
                      name:
                        description: The object's name, in the Estate's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                  mac:
                    default: Verify
                    description: Verify refuses a file that was edited without sops. Skip checks only each encrypted value,
                      as Flux does.
                    enum:
                    - Verify
                    - Skip
                    type: string
              scope:
                default: {}
                description: What the Estate may touch. A revision that declares an object outside it is refused.
                type: object
                properties:
                  namespaces:
                    description: 'Namespaces, by name or glob. Their own Namespace objects are in scope too. Default: the
                      Estate''s own.'
                    maxItems: 256
                    type: array
                    items:
                      maxLength: 63
                      pattern: ^[-a-z0-9*?]+$
                      type: string
                  clusterResources:
                    default: false
                    description: Allow cluster-scoped objects.
                    type: boolean
                  kinds:
                    description: Kinds, such as "Deployment.apps", "ConfigMap" or "*.example.com". Empty means all.
                    maxItems: 256
                    type: array
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9*?.]+$
                      type: string
                  excludeKinds:
                    description: Kinds to leave out.
                    maxItems: 256
                    type: array
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9*?.]+$
                      type: string
                  defaultNamespace:
                    description: 'The namespace of manifests that name none. Default: the Estate''s own.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
              serviceAccountName:
                default: estate
                description: The ServiceAccount that reads and writes the objects. It is in the Estate's namespace.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              interval:
                default: 1m
                description: How often a remote source is asked for a new revision, and the longest wait before a retry. At
                  least 1s.
                maxLength: 32
                pattern: ^(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s, written with s, m or h
                  rule: self.matches('^([0-9.]+(ms|s|m|h))+$') && duration(self) >= duration('1s')
              policy:
                default: {}
                description: What to do about drift, and about objects that exist already, are shared, or are not declared.
                type: object
                properties:
                  drift:
                    default: Correct
                    description: Whether deleted objects and fields are put back, or only reported.
                    enum:
                    - Correct
                    - Report
                    type: string
                  existing:
                    default: Refuse
                    description: What to do with a declared object that exists and that no Estate owns.
                    enum:
                    - Refuse
                    - Adopt
                    type: string
                  shared:
                    default: Join
                    description: What to do with a declared object that another Estate owns.
                    enum:
                    - Join
                    - Refuse
                    type: string
                  orphans:
                    default: Delete
                    description: What to do with a member that is no longer declared.
                    enum:
                    - Delete
                    - Release
                    - Report
                    type: string
                  strays:
                    default: Ignore
                    description: What to do with an object in scope that is neither declared nor any Estate's. Deletes need
                      approval.
                    enum:
                    - Ignore
                    - Report
                    - Delete
                    type: string
              conflicts:
                description: Whose fields to take, and whose to leave. Any other conflict is reported.
                type: object
                properties:
                  force:
                    description: Globs of field managers to take fields from, such as "kubectl*". Another Estate is never
                      forced.
                    maxItems: 64
                    type: array
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                  yield:
                    description: Globs of field managers to leave fields to. The Estate stays Ready.
                    maxItems: 64
                    type: array
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
              prune:
                default: {}
                description: The guards against deleting by accident.
                type: object
                properties:
                  grace:
                    default: 15s
                    description: How long to wait before an object that is no longer declared is deleted or released.
                    maxLength: 32
                    pattern: ^(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h))+$
                    type: string
                  limit:
                    description: 'Pruning more objects than this at once needs approval. Default: 10, or half of the members
                      if that is more.'
                    minimum: 0
                    type: integer
                  allowEmpty:
                    default: false
                    description: Prune without approval even when the source has no objects.
                    type: boolean
                  protect:
                    description: Kinds whose delete needs approval, besides Namespace, CRD, PersistentVolume(Claim) and Estate.
                    maxItems: 256
                    type: array
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9*?.]+$
                      type: string
                  unprotect:
                    description: Kinds that are protected by default, and whose delete should need no approval.
                    maxItems: 256
                    type: array
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9*?.]+$
                      type: string
              validation:
                default: Preflight
                description: Preflight checks the changed objects by the server's dry run before anything is written.
                enum:
                - Preflight
                - None
                type: string
              approval:
                default: Automatic
                description: Manual publishes a plan, and runs it when the annotation estate.dev/approve equals its digest.
                enum:
                - Automatic
                - Manual
                type: string
              wait:
                default: false
                description: The Estate is Ready only when its objects are healthy too.
                type: boolean
              health:
                description: What counts as healthy, and which objects count.
                type: object
                properties:
                  rules:
                    description: How to judge a kind, in CEL. A rule replaces the default for its kind.
                    maxItems: 64
                    type: array
                    items:
                      required:
                      - apiVersion
                      - current
                      type: object
                      properties:
                        apiVersion:
                          description: The API version of the kind, such as cert-manager.io/v1. Only the group is compared.
                          maxLength: 317
                          pattern: ^([-a-z0-9.]+/[-a-z0-9]+|v1)$
                          type: string
                        kind:
                          description: 'The kind to judge. Default: every kind of the group that has no rule of its own.'
                          maxLength: 63
                          pattern: ^[-A-Za-z0-9]*$
                          type: string
                        inProgress:
                          description: CEL, tried first. If it is true, the object is Progressing.
                          maxLength: 4096
                          type: string
                        failed:
                          description: CEL, tried second. If it is true, the object has Failed.
                          maxLength: 4096
                          type: string
                        current:
                          description: CEL, tried last. If it is true, the object is Current, and otherwise Progressing.
                          maxLength: 4096
                          minLength: 1
                          type: string
                  objects:
                    description: Ready waits for these objects, members or not, and for no others. It implies wait.
                    maxItems: 64
                    type: array
                    items:
                      required:
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: 'Only the group is compared. Default: the group that kubectl would pick for the kind.'
                          maxLength: 317
                          pattern: ^([-a-z0-9.]+/[-a-z0-9]+|v1)$
                          type: string
                        kind:
                          description: The object's kind.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[-A-Za-z0-9]*$
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[^/%]+$
                          type: string
                        namespace:
                          description: 'The object''s namespace. Default: scope.defaultNamespace.'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                  ignore:
                    description: Objects whose health does not count.
                    maxItems: 64
                    type: array
                    items:
                      required:
                      - kind
                      type: object
                      properties:
                        apiVersion:
                          description: 'Only the group is compared. Default: any.'
                          maxLength: 317
                          pattern: ^([-a-z0-9.]+/[-a-z0-9]+|v1)$
                          type: string
                        kind:
                          description: The objects' kind.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[-A-Za-z0-9]*$
                          type: string
                        name:
                          description: 'A name or a glob. Default: any.'
                          maxLength: 253
                          pattern: ^[^/%]+$
                          type: string
                        namespace:
                          description: 'The objects'' namespace. Default: any.'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
              hooks:
                default: Run
                description: Skip runs no hook, as Helm's --no-hooks does.
                enum:
                - Run
                - Skip
                type: string
              timeout:
                default: 5m
                description: How long a member may take to be healthy, a hook to finish, or a deleted Estate to get answers.
                  At least 1s.
                maxLength: 32
                pattern: ^(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s, written with s, m or h
                  rule: self.matches('^([0-9.]+(ms|s|m|h))+$') && duration(self) >= duration('1s')
              rollback:
                default: Never
                description: OnFailure returns to the last healthy revision when a new one fails. It implies wait.
                enum:
                - Never
                - OnFailure
                type: string
              history:
                default: {}
                description: What is kept of earlier revisions.
                type: object
                properties:
                  limit:
                    default: 5
                    description: How many revisions keep a snapshot for a rollback, the current one included. From 0 to 10.
                    maximum: 10
                    minimum: 0
                    type: integer
              windows:
                description: When a new revision may start. Repairs and rollbacks go on at any time.
                maxItems: 16
                type: array
                items:
                  required:
                  - kind
                  - schedule
                  - duration
                  type: object
                  properties:
                    kind:
                      description: No revision starts while a Deny window is open. If there are Allow windows, one of them
                        must be open.
                      enum:
                      - Deny
                      - Allow
                      type: string
                    schedule:
                      description: 'When it opens, as in cron: minute, hour, day of month, month and day of week.'
                      maxLength: 128
                      type: string
                    duration:
                      description: How long it stays open.
                      maxLength: 32
                      pattern: ^(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h))+$
                      type: string
                    timeZone:
                      description: 'The zone of the schedule, such as Europe/Berlin. Default: UTC.'
                      maxLength: 64
                      type: string
              dependsOn:
                description: Estates that must be Ready before a new revision is applied. In one repository, at the same commit.
                maxItems: 64
                type: array
                items:
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: The Estate's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: 'Its namespace. Default: this Estate''s own. Another one needs the account''s right to
                        get that Estate.'
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
              forEach:
                description: Manifests made from the live objects of a duck type.
                maxItems: 64
                type: array
                items:
                  required:
                  - duck
                  type: object
                  x-kubernetes-validations:
                  - message: set one of contribute and create
                    rule: '(has(self.contribute) ? 1 : 0) + (has(self.create) ? 1 : 0) == 1'
                  properties:
                    duck:
                      description: The ClusterDuckType whose kinds are searched, such as podspecables.duck.estate.dev.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    selector:
                      description: Only targets with these labels.
                      type: object
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                        matchExpressions:
                          description: Further requirements, all of which must hold.
                          type: array
                          items:
                            required:
                            - key
                            - operator
                            type: object
                            properties:
                              key:
                                description: The label.
                                type: string
                              operator:
                                description: How the label relates to the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values, for In and NotIn.
                                type: array
                                items:
                                  type: string
                    annotation:
                      description: Only targets that have this annotation, with any value.
                      maxLength: 317
                      type: string
                    contribute:
                      description: Fields to add to each target. ${target.<path>} stands for the target's values.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    create:
                      description: A manifest to make for each target. ${target.<path>} stands for the target's values.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              notify:
                description: Where to send the outcome of each revision.
                maxItems: 8
                type: array
                x-kubernetes-validations:
                - message: name each pair of type and secretRef once
                  rule: self.all(a, self.exists_one(b, a.type == b.type && a.secretRef.name == b.secretRef.name))
                items:
                  required:
                  - type
                  - secretRef
                  type: object
                  properties:
                    type:
                      description: The kind of receiver. github, gitlab and gitea set a commit status.
                      enum:
                      - webhook
                      - slack
                      - teams
                      - alertmanager
                      - github
                      - gitlab
                      - gitea
                      type: string
                    secretRef:
                      description: A Secret with `url`, and `token` and `ca.crt` if they are needed.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The object's name, in the Estate's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                    events:
                      description: 'The outcomes to send. Failed includes RolledBack. Default: all.'
                      maxItems: 16
                      type: array
                      items:
                        enum:
                        - Ready
                        - Failed
                        - RolledBack
                        - Conflict
                        - Drifted
                        - AwaitingApproval
                        - Frozen
                        - Suspended
                        type: string
                    cluster:
                      description: A name for this cluster, to tell its messages from those of an Estate of the same name
                        elsewhere.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9.]*$
                      type: string
              deletionPolicy:
                default: Delete
                description: What becomes of the members when the Estate is deleted.
                enum:
                - Delete
                - Release
                type: string
              suspend:
                default: false
                description: Write nothing, and fetch only when another Estate asks. Deleting a suspended Estate releases
                  its members.
                type: boolean
            description: What is wanted.
          status:
            type: object
            properties:
              observedGeneration:
                default: -1
                description: The generation of the spec that this status speaks of.
                type: integer
              fieldManager:
                description: The name that the Estate applies under.
                type: string
              revision:
                description: The last revision that was applied.
                type: string
              shortRevision:
                description: The same with its digest cut short, for `kubectl get`.
                type: string
              attemptedRevision:
                description: The last revision that was tried.
                type: string
              appliedDigest:
                description: A digest of the source and spec that were last applied. After a restart it tells drift from a
                  new revision.
                type: string
              renderDigest:
                description: A digest of what the revision was rendered from. While it stands, values that a chart made up
                  are kept.
                type: string
              chart:
                description: How the chart of the revision in force was rendered, so that it can be rendered the same way
                  again.
                required:
                - release
                - upgrade
                - renderDigest
                - chartDigest
                - outputDigests
                type: object
                properties:
                  release:
                    description: The release, as namespace/name.
                    type: string
                  upgrade:
                    description: What the chart saw as .Release.IsUpgrade.
                    type: boolean
                  lookedUp:
                    default: false
                    description: Whether it read the cluster.
                    type: boolean
                  notFound:
                    description: A short digest of each lookup that found nothing, or * if the chart was rendered without
                      a cluster.
                    type: array
                    items:
                      type: string
                  addedApis:
                    description: A short digest of each API that the cluster lacked, and that the chart's own objects add.
                    type: array
                    items:
                      type: string
                  renderDigest:
                    description: A digest of all that it was rendered from.
                    type: string
                  filesDigest:
                    default: ''
                    description: The same, but for the cluster's version and APIs.
                    type: string
                  chartDigest:
                    description: A digest of the templates and the values alone.
                    type: string
                  outputDigests:
                    description: Digests of the result, with and without made-up values.
                    type: array
                    items:
                      type: string
                  derivations:
                    description: For each made-up value, a short digest of its place and its real part.
                    type: array
                    items:
                      type: string
                  outdated:
                    description: A short digest of each made-up live value that this render replaces. It is never read back.
                    type: array
                    items:
                      type: string
              pruneLimit:
                description: The default prune.limit as it stood when the present orphans began to leave.
                type: integer
              lastHandledReconcile:
                description: The last value of the annotation estate.dev/reconcile that was acted on.
                type: string
              lastHandledApproval:
                description: The last digest that was approved and run.
                type: string
              summary:
                description: Exact totals.
                type: object
                properties:
                  declared:
                    default: 0
                    description: Objects in the revision.
                    type: integer
                  applied:
                    default: 0
                    description: Declared objects that are applied, contested fields aside.
                    type: integer
                  shared:
                    default: 0
                    description: Members that another Estate also owns or contributes to.
                    type: integer
                  conflicts:
                    default: 0
                    description: Pairs of an object and a manager that holds a contested field of it.
                    type: integer
                  held:
                    default: 0
                    description: Objects that a guard holds.
                    type: integer
                  failed:
                    default: 0
                    description: Objects that could not be applied, or could not leave.
                    type: integer
                  unhealthy:
                    default: 0
                    description: Members that are Progressing or Failed.
                    type: integer
                  drifted:
                    default: 0
                    description: 'Objects that differ from the revision, under `drift: Report`.'
                    type: integer
                  strays:
                    default: 0
                    description: Objects in scope that are neither declared nor any Estate's.
                    type: integer
                  yielded:
                    default: 0
                    description: Pairs of an object and a manager that is left a field of it.
                    type: integer
                  skippedFiles:
                    default: 0
                    description: Files in the source that are plainly no manifests.
                    type: integer
              conditions:
                description: Ready, Conflicted, Pruned and Healthy; Reconciling and Stalled while they are true.
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is wrong, where, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it speaks of.
                      type: integer
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
              conflicts:
                description: Declared fields that someone else holds with another value.
                type: array
                items:
                  required:
                  - object
                  - manager
                  - operation
                  - fields
                  - since
                  type: object
                  properties:
                    object:
                      description: The object.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    manager:
                      description: The field manager that holds the fields.
                      type: string
                    operation:
                      description: 'How it wrote them: Apply or Update.'
                      type: string
                    subresource:
                      description: The subresource that it wrote through, such as scale.
                      type: string
                    estate:
                      description: namespace/name, when the manager is an Estate.
                      type: string
                    fields:
                      description: The fields, as the API server writes their paths.
                      type: array
                      items:
                        type: string
                    since:
                      description: When this was first seen.
                      format: date-time
                      type: string
              yielded:
                description: Declared fields that are left to the manager that holds them.
                type: array
                items:
                  required:
                  - object
                  - manager
                  - operation
                  - fields
                  - since
                  type: object
                  properties:
                    object:
                      description: The object.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    manager:
                      description: The field manager that holds the fields.
                      type: string
                    operation:
                      description: 'How it wrote them: Apply or Update.'
                      type: string
                    subresource:
                      description: The subresource that it wrote through, such as scale.
                      type: string
                    estate:
                      description: namespace/name, when the manager is an Estate.
                      type: string
                    fields:
                      description: The fields, as the API server writes their paths.
                      type: array
                      items:
                        type: string
                    since:
                      description: When this was first seen.
                      format: date-time
                      type: string
              held:
                description: Objects that a guard holds.
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              failed:
                description: Objects that could not be applied, or could not leave.
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              drifted:
                description: 'Objects that differ from the revision, under `drift: Report`.'
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              strays:
                description: Objects in scope that are neither declared nor any Estate's.
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              unhealthy:
                description: Members that are Progressing or Failed.
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              unfinishedJobs:
                description: Jobs that have not completed. An Estate of the same repository that depends on this one waits
                  for them.
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              warnings:
                description: Things to know that stop nothing.
                type: array
                items:
                  required:
                  - reason
                  - message
                  type: object
                  properties:
                    object:
                      description: The object, where there is one.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    reason:
                      description: One word for the cause.
                      type: string
                    message:
                      description: What is the matter, and what to do about it.
                      type: string
              unswept:
                description: Kinds in scope that could not be listed, and so may hide orphans.
                type: array
                items:
                  required:
                  - kind
                  - message
                  type: object
                  properties:
                    kind:
                      description: The kind, or *.group when the group's kinds are unknown.
                      type: string
                    message:
                      description: Why it could not be listed.
                      type: string
              addresses:
                description: The addresses that members publish.
                type: array
                items:
                  required:
                  - object
                  - url
                  type: object
                  properties:
                    object:
                      description: The member.
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    url:
                      description: Its status.address.url.
                      type: string
              plan:
                description: What awaits approval.
                required:
                - digest
                - total
                - changes
                type: object
                properties:
                  digest:
                    description: Set the annotation estate.dev/approve to this, to let the plan run.
                    type: string
                  total:
                    description: How many changes the digest covers.
                    type: integer
                  changes:
                    description: The changes, deletes first.
                    type: array
                    items:
                      required:
                      - object
                      - action
                      type: object
                      properties:
                        object:
                          description: The object.
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                          properties:
                            apiVersion:
                              description: The object's API version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            namespace:
                              description: Absent for a cluster-scoped object.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                        action:
                          description: Create, Update, Recreate, Adopt, Join, Contribute, Delete, Withdraw, Release, Run;
                            in history Drop, Declare.
                          type: string
                        phase:
                          description: For a hook, when it runs.
                          type: string
                        fields:
                          description: The fields that would change. Never their values.
                          type: array
                          items:
                            type: string
                        takes:
                          description: 'What a delete would take with it: the contents of a Namespace or a CRD, or what the
                            object owns.'
                          type: array
                          items:
                            type: string
                        replaces:
                          description: The fields of a Secret for which a chart has made up new values.
                          type: array
                          items:
                            type: string
              rendered:
                description: What the Estate declares. Another Estate reads this before it deletes an object that this one
                  could take.
                required:
                - generation
                type: object
                properties:
                  generation:
                    description: The generation of the spec that was rendered.
                    type: integer
                  revision:
                    description: The revision that the source gave, whether or not it is applied.
                    type: string
                  failure:
                    description: Why it is not known what the source declares.
                    type: string
                  claims:
                    description: Objects that are declared and not yet owned, as group/kind/namespace/name.
                    type: array
                    items:
                      type: string
                  totalClaims:
                    default: 0
                    description: How many such objects there are. If `claims` has fewer, the rest are unknown.
                    type: integer
                  alsoDeclares:
                    description: 'Other objects that are declared and are no members: contributions, hooks, and what is never
                      applied.'
                    type: array
                    items:
                      type: string
                  totalAlsoDeclares:
                    description: How many such objects there are. If `alsoDeclares` has fewer, the rest are unknown.
                    type: integer
                  spares:
                    description: Its hooks, and what is never applied. Another Estate that drops one of these releases it.
                    type: array
                    items:
                      type: string
                  totalSpares:
                    description: How many such objects there are. If `spares` has fewer, the rest are unknown.
                    type: integer
                  mayClaim:
                    description: What forEach might make of targets that it cannot see or use, as kind/namespace/name with
                      `*` for any text.
                    type: array
                    items:
                      type: string
                  unappliedScopes:
                    description: The namespaces of child Estates whose spec or inputs it has yet to apply. "" is for cluster-scoped
                      objects.
                    type: array
                    items:
                      type: string
                  contestedChildren:
                    description: The Estates whose spec or inputs it declares with a contested field, as namespace/name.
                    type: array
                    items:
                      type: string
                  waitingReaders:
                    description: The Estates that read an object which it has yet to apply. Here and above, namespace/* stands
                      for many.
                    type: array
                    items:
                      type: string
                  suppliers:
                    description: The Estates that apply its variables, values or source ConfigMap, as namespace/name.
                    type: array
                    items:
                      type: string
                  answered:
                    description: The ids of the open questions after which the source was asked.
                    type: array
                    items:
                      type: string
              question:
                description: Asks Estates that another process serves to fetch their sources, because an orphan is about to
                  leave.
                required:
                - id
                - estates
                type: object
                properties:
                  id:
                    description: Each Estate that is asked echoes it in status.rendered.answered.
                    type: string
                  estates:
                    description: The Estates that are asked, as namespace/name.
                    type: array
                    items:
                      type: string
              servedBy:
                description: The one process that may write the members. Absent for one with neither --shard nor --leader-elect.
                type: object
                properties:
                  shard:
                    description: Its --shard.
                    type: string
                  lease:
                    description: Its Lease, as namespace/name. Once that has run out, another shard may take the Estate.
                    type: string
                  released:
                    description: No process serves the Estate, so the shard that its label names may claim it.
                    type: boolean
              rollout:
                description: Present while a revision with waves or hooks, or the Estate's delete hooks, are under way.
                required:
                - id
                - operation
                - phase
                - wave
                type: object
                properties:
                  id:
                    description: Tells its hooks from those of any other rollout.
                    type: string
                  operation:
                    description: Which of Helm's hooks run.
                    enum:
                    - Install
                    - Upgrade
                    - Rollback
                    - Delete
                    type: string
                  phase:
                    description: The phase that it has reached.
                    enum:
                    - PreApply
                    - Apply
                    - PostApply
                    - OnFailure
                    - PreDelete
                    - Delete
                    - PostDelete
                    type: string
                  wave:
                    description: The wave within that phase.
                    type: integer
                  waitingFor:
                    description: The hooks and members that keep it there.
                    type: array
                    items:
                      required:
                      - reason
                      - message
                      type: object
                      properties:
                        object:
                          description: The object, where there is one.
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                          properties:
                            apiVersion:
                              description: The object's API version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            namespace:
                              description: Absent for a cluster-scoped object.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                        reason:
                          description: One word for the cause.
                          type: string
                        message:
                          description: What is the matter, and what to do about it.
                          type: string
                  hooks:
                    description: The hooks that it has started.
                    type: array
                    items:
                      required:
                      - object
                      - phase
                      - state
                      - startedAt
                      - id
                      - run
                      type: object
                      properties:
                        object:
                          description: The hook's object.
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                          properties:
                            apiVersion:
                              description: The object's API version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            namespace:
                              description: Absent for a cluster-scoped object.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                        phase:
                          description: When it runs.
                          enum:
                          - PreApply
                          - Apply
                          - PostApply
                          - OnFailure
                          - PreDelete
                          - Delete
                          - PostDelete
                          type: string
                        state:
                          description: Running, Succeeded or Failed.
                          type: string
                        message:
                          description: Why it has not succeeded.
                          type: string
                        startedAt:
                          description: When the object was made.
                          format: date-time
                          type: string
                        id:
                          description: A digest of the hook's manifest and phase.
                          type: string
                        exactId:
                          description: The same with the values that a chart made up, which `id` leaves out.
                          type: string
                        run:
                          description: The value of the annotation estate.dev/hook-run on the object.
                          type: string
                        deletedWhen:
                          description: The states in which its delete policy removes it.
                          type: array
                          items:
                            type: string
                        ttl:
                          description: The Job's ttlSecondsAfterFinished, while that is held back.
                          type: integer
                        removed:
                          description: Its delete policy has been followed.
                          type: boolean
                  retries:
                    description: How often failed hooks were asked to run again.
                    type: integer
                  takesOver:
                    description: It replaced a rollout that had written members and not run its last hooks.
                    type: boolean
              hooksDigest:
                description: A digest of the hooks of the last revision that was rolled out whole.
                type: string
              deleteHooks:
                description: The revision in force has hooks for the Estate's deletion.
                type: boolean
              history:
                description: The last ten revisions that changed something, newest first.
                type: array
                items:
                  required:
                  - number
                  - revision
                  - startedAt
                  - outcome
                  - inputDigest
                  - contentDigest
                  type: object
                  properties:
                    number:
                      description: Counts up from 1. The annotation estate.dev/rollback names it.
                      type: integer
                    revision:
                      description: The source's revision.
                      type: string
                    startedAt:
                      description: When its first write was about to be sent.
                      format: date-time
                      type: string
                    outcome:
                      description: Progressing, Healthy, Failed, Superseded or RolledBack.
                      type: string
                    message:
                      description: Why it failed.
                      type: string
                    author:
                      description: Who wrote the commit. Absent if the commit is not what changed.
                      type: string
                    subject:
                      description: The first line of the commit's message.
                      type: string
                    rollbackTo:
                      description: For a rollback, the entry that it returned to.
                      type: integer
                    changes:
                      description: The first 20 objects that it changed.
                      type: array
                      items:
                        required:
                        - object
                        - action
                        type: object
                        properties:
                          object:
                            description: The object.
                            required:
                            - apiVersion
                            - kind
                            - name
                            type: object
                            properties:
                              apiVersion:
                                description: The object's API version.
                                type: string
                              kind:
                                description: The object's kind.
                                type: string
                              namespace:
                                description: Absent for a cluster-scoped object.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                          action:
                            description: Create, Update, Recreate, Adopt, Join, Contribute, Delete, Withdraw, Release, Run;
                              in history Drop, Declare.
                            type: string
                          phase:
                            description: For a hook, when it runs.
                            type: string
                          fields:
                            description: The fields that would change. Never their values.
                            type: array
                            items:
                              type: string
                          takes:
                            description: 'What a delete would take with it: the contents of a Namespace or a CRD, or what
                              the object owns.'
                            type: array
                            items:
                              type: string
                          replaces:
                            description: The fields of a Secret for which a chart has made up new values.
                            type: array
                            items:
                              type: string
                    totals:
                      additionalProperties:
                        type: integer
                      description: How many objects it changed, by action.
                      type: object
                    inputDigest:
                      description: A digest of what it was rendered from.
                      type: string
                    contentDigest:
                      description: A digest of what it declares, made-up values aside.
                      type: string
                    snapshot:
                      description: The checksum of its snapshot. Without one it cannot be returned to.
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    signers:
                      description: The fingerprints of the keys that have signed its content. Under source.verify, one must
                        still be trusted.
                      type: array
                      items:
                        type: string
              waitingDigests:
                description: The input and content digests of the last render, if that is not the revision in force.
                type: array
                items:
                  type: string
              rollback:
                description: Present while the revision in force is one that was returned to.
                required:
                - from
                - to
                - cause
                - rejected
                type: object
                properties:
                  from:
                    description: The entry that was given up.
                    type: integer
                  to:
                    description: The entry that was returned to.
                    type: integer
                  cause:
                    description: Why.
                    type: string
                  rejected:
                    description: The input and content digests of what is not applied again.
                    type: array
                    items:
                      type: string
                  rejectedRevision:
                    description: Set if the rollback changes what the source is rendered with. No render of this revision
                      is then applied.
                    type: string
                  resumed:
                    default: false
                    description: Someone has asked to try the source again.
                    type: boolean
                  ended:
                    default: false
                    description: It was resumed, or the source has rendered something else. That revision has yet to start.
                    type: boolean
              rollbackRequest:
                description: Present while the annotation estate.dev/rollback is.
                required:
                - value
                type: object
                properties:
                  value:
                    description: The value of the annotation estate.dev/rollback that was acted on.
                    type: string
                  refusal:
                    description: Why nothing was done.
                    type: string
              declaredRollback:
                description: The last estate.dev/rollback that a manifest declared. It is acted on once, however often it
                  is put back.
                type: string
              notifications:
                description: For each receiver of spec.notify, what it was told and what it is still owed.
                type: array
                items:
                  required:
                  - type
                  - secret
                  type: object
                  properties:
                    type:
                      description: The receiver's type.
                      type: string
                    secret:
                      description: The name of its Secret.
                      type: string
                    outcome:
                      description: A digest of the last outcome that was dealt with. It is not sent again.
                      type: string
                    revision:
                      description: The revision of that outcome.
                      type: string
                    queue:
                      description: What has yet to be delivered, oldest first.
                      type: array
                      items:
                        required:
                        - time
                        - event
                        - reason
                        - message
                        - command
                        type: object
                        properties:
                          id:
                            description: The same in every attempt to deliver it.
                            type: string
                          time:
                            description: When the outcome was first seen.
                            format: date-time
                            type: string
                          event:
                            description: One of those that spec.notify[].events can name, or Progressing or Test.
                            type: string
                          reason:
                            description: One word for the cause.
                            type: string
                          message:
                            description: What happened.
                            type: string
                          command:
                            description: What to run next.
                            type: string
                          revision:
                            description: The source's revision. Absent if the outcome is not about one.
                            type: string
                          author:
                            description: Who wrote the commit.
                            type: string
                          subject:
                            description: The first line of the commit's message.
                            type: string
                          ended:
                            description: It resolves the alert, or closes the pending commit status, that said this.
                            type: boolean
                    open:
                      description: The alert that is firing, or the commit status that is pending.
                      required:
                      - time
                      - event
                      - reason
                      - message
                      - command
                      type: object
                      properties:
                        id:
                          description: The same in every attempt to deliver it.
                          type: string
                        time:
                          description: When the outcome was first seen.
                          format: date-time
                          type: string
                        event:
                          description: One of those that spec.notify[].events can name, or Progressing or Test.
                          type: string
                        reason:
                          description: One word for the cause.
                          type: string
                        message:
                          description: What happened.
                          type: string
                        command:
                          description: What to run next.
                          type: string
                        revision:
                          description: The source's revision. Absent if the outcome is not about one.
                          type: string
                        author:
                          description: Who wrote the commit.
                          type: string
                        subject:
                          description: The first line of the commit's message.
                          type: string
                        ended:
                          description: It resolves the alert, or closes the pending commit status, that said this.
                          type: boolean
                    recent:
                      description: The last hour's outcomes, by which flapping is recognised.
                      type: array
                      items:
                        required:
                        - key
                        - time
                        type: object
                        properties:
                          key:
                            description: A digest of the outcome.
                            type: string
                          time:
                            description: When it became due.
                            format: date-time
                            type: string
                    dropped:
                      description: How many messages were given up.
                      type: integer
                    failure:
                      description: Why the last attempt failed.
                      type: string
                    trial:
                      description: The last value of the annotation estate.dev/notify-test that was acted on.
                      type: string
                    trialFailure:
                      description: Why that trial failed.
                      type: string
            description: What the operator last found.
            x-kubernetes-map-type: atomic
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name becomes a label key, so it may have at most 63 characters
