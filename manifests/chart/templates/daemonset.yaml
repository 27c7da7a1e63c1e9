{{- $name := include "hwlabel.name" . -}}
{{- $labels := include "hwlabel.labels" (list . "agent") -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two agents on one node would undo each other's writes.
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      {{- include "hwlabel.podMetadata" (list . "agent") | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "hwlabel.podSettings" (list . .Values) | nindent 6 }}
      containers:
        - name: agent
          {{- include "hwlabel.image" . | nindent 10 }}
          args: [run, --config=/etc/hwlabel/config.yaml, "--listen=:{{ .Values.port }}"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: {{ .Values.port }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if .Values.privileged }}
          # The default path would leave a file in the host's /dev.
          terminationMessagePath: /tmp/termination-log
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          {{- else }}
          securityContext:
            {{- include "hwlabel.restricted" . | nindent 12 }}
          {{- end }}
          volumeMounts:
            # The whole folder: the kubelet never updates a subPath.
            - {name: config, mountPath: /etc/hwlabel, readOnly: true}
            {{- if .Values.privileged }}
            - {name: sys, mountPath: /sys, readOnly: true}
            - {name: dev, mountPath: /dev}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if .Values.privileged }}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        {{- end }}
