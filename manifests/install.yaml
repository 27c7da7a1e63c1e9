# Rendered from manifests/chart by `npm run manifests`.
# The image localhost/hwlabel is a placeholder: replace it with the one that you built and pushed (docs/guides/install.md).
apiVersion: v1
kind: Namespace
metadata:
  name: hwlabel
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hwlabel-events
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE]
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:hwlabel:hwlabel'
  variables:
    # Empty for a token that is not bound to a pod on a node.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    # dyn: the type checker also tries events.k8s.io, which calls this field `regarding`.
    - expression: >-
        variables.ownNode != '' &&
        dyn(object).involvedObject.?kind.orValue('') == 'Node' &&
        dyn(object).involvedObject.?name.orValue('') == variables.ownNode
      message: hwlabel may record Events only about the Node that its pod runs on
      reason: Forbidden
    - expression: object.?reason.orValue('') in ['DeviceAdded', 'DeviceRemoved', 'DeviceMissing', 'DeviceRestored']
      message: hwlabel may record only DeviceAdded, DeviceRemoved, DeviceMissing and DeviceRestored
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hwlabel-nodes
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:hwlabel:hwlabel'
  variables:
    # Empty for a token that is not bound to a pod on a node.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # The labels that the config can give: keys that start with one of these, and then whole keys.
    - name: allowedStarts
      expression: >-
        ["hwlabel/"]
    - name: allowedKeys
      expression: >-
        {}
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    # hwlabel/owned lets the agent remove keys of an earlier config, so it may list a new key only if it may write it.
    # CEL cannot parse JSON: the agent is held to one spelling with no escapes, and damaged text lists nothing.
    - name: owned
      expression: variables.annotations[?'hwlabel/owned'].orValue('')
    - name: oldOwned
      expression: variables.oldAnnotations[?'hwlabel/owned'].orValue('')
    - name: oldListed
      expression: >-
        variables.oldOwned.matches(r'^\s*\{[\w\s":,]*"labels"\s*:\s*\[(\s*"[\w./-]+"\s*,?)*\s*\][\w\s":,]*\}\s*$')
        ? variables.oldOwned.split('[')[1].split(']')[0].findAll(r'[\w./-]+') : []
    - name: newlyListed
      expression: >-
        variables.owned == variables.oldOwned ? [] :
        variables.owned.find(r'\[[^\]]*').findAll(r'[\w./-]+').filter(key, !(key in variables.oldListed))
    - name: written
      expression: variables.labels.filter(key, variables.labels[?key] != variables.oldLabels[?key])
    # A kubelet can edit its Node's annotations, so a listing never unlocks the labels that are kept from kubelets.
    - name: removedUnlisted
      expression: >-
        variables.oldLabels.filter(key, !(key in variables.labels) &&
        (!(key in variables.oldListed) || key.contains('node-restriction.kubernetes.io/')))
    - name: onlyListed
      expression: variables.newlyListed.filter(key, variables.labels[?key] == variables.oldLabels[?key])
    - name: foreign
      expression: >-
        (variables.written + variables.removedUnlisted + variables.onlyListed).filter(key,
        !(key in variables.allowedKeys) &&
        !variables.allowedStarts.exists(start, key.startsWith(start)))
    # The agent reads from a denial which keys to set aside. The API server drops a message of more than 5 KiB.
    - name: allNamed
      expression: variables.foreign.join(', ')
    - name: named
      expression: >-
        size(variables.allNamed) <= 4800 ? variables.allNamed :
        variables.allNamed.substring(0, variables.allNamed.lastIndexOf(', ', 4800)) + ' and more'
  validations:
    - expression: variables.ownNode == object.metadata.name
      message: hwlabel may change only the Node that its pod runs on
      reason: Forbidden
    - expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
      message: hwlabel may change only labels and annotations
      reason: Forbidden
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
        key in ['hwlabel/owned', 'hwlabel/devices', 'hwlabel/health'] ||
        variables.annotations[?key] == variables.oldAnnotations[?key]))
      message: hwlabel may change no annotation but hwlabel/owned, hwlabel/devices and hwlabel/health
      reason: Forbidden
    - expression: >-
        variables.owned in ['', variables.oldOwned] ||
        variables.owned.matches(r'^\{"version":1,"labels":\[("[\w./-]+"(,"[\w./-]+")*)?\]\}$')
      message: hwlabel/owned must be compact JSON with a version and a list of label keys
      reason: Forbidden
    - expression: size(variables.foreign) == 0
      messageExpression: >-
        'hwlabel may not set, remove or own the label' + (size(variables.foreign) == 1 ? ' ' : 's ') + variables.named +
        '; see admissionPolicy.extraPrefixes in the chart'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hwlabel-events
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
spec:
  policyName: hwlabel-events
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hwlabel-nodes
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
spec:
  policyName: hwlabel-nodes
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hwlabel
  namespace: "hwlabel"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwlabel
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwlabel
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwlabel
subjects:
  - kind: ServiceAccount
    name: hwlabel
    namespace: "hwlabel"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hwlabel
  namespace: "default"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hwlabel
  namespace: "default"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hwlabel
subjects:
  - kind: ServiceAccount
    name: hwlabel
    namespace: "hwlabel"
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: hwlabel
  namespace: "hwlabel"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
# It limits nothing. GKE admits a system priority class only in a namespace that has a quota for it.
spec:
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-node-critical"]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hwlabel
  namespace: "hwlabel"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
data:
  config.yaml: |
    bootGrace: 2m
    catalog: true
    deviceAnnotation: full
    events: true
    formats:
    - hwlabel
    logLevel: info
    nudlPrefix: nudl.devic.es
    pollSchedule: '*/5 * * * * *'
    prefix: hwlabel
    removalGrace: 15s
    serials: false
    usbSource: sysfs
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hwlabel
  namespace: "hwlabel"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hwlabel
    app.kubernetes.io/name: hwlabel
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hwlabel
      app.kubernetes.io/instance: "hwlabel"
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two on one node would undo each other's work.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: hwlabel
        app.kubernetes.io/name: hwlabel
    spec:
      serviceAccountName: hwlabel
      automountServiceAccountToken: true
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
                - arm64
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      volumes:
      - configMap:
          name: hwlabel
        name: config
      containers:
        - name: agent
          image: "localhost/hwlabel:0.2.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args:
          - run
          - --config=/etc/hwlabel/config.yaml
          - --listen=:8080
          env:
          - name: NODE_NAME
            valueFrom:
              fieldRef:
                fieldPath: spec.nodeName
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 30
            timeoutSeconds: 10
          ports:
          - containerPort: 8080
            name: http
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          startupProbe:
            failureThreshold: 90
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /etc/hwlabel
            name: config
            readOnly: true
