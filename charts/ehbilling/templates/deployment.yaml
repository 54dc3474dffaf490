{{- range $group := include "ehbilling.groups" . | fromJsonArray }}
{{- $selector := include "ehbilling.groupSelector" (list $ $group) }}
{{- $ports := dict "http" $.Values.ports.http }}
{{- range list "webhook" "console" }}
{{- if (get $.Values .).enabled }}{{ $_ := set $ports . (get $.Values.ports .) }}{{ end }}
{{- end }}
{{- range $name, $port := $ports }}
{{- $_ := set $group.settings (printf "%s_ADDR" (upper $name)) (printf ":%d" (int $port)) }}
{{- end }}
{{- if $.Values.migration.enabled }}{{ $_ := set $group.settings "MIGRATE" "false" }}{{ end }}
{{- $podLabels := merge (fromYaml $selector) (include "ehbilling.labels" $ | fromYaml) $.Values.podLabels }}
{{- if $.Values.workloadIdentity.clientId }}{{ $_ := set $podLabels "azure.workload.identity/use" "true" }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $group.fullname }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "ehbilling.labels" $ | nindent 4 }}
spec:
  {{- if not $.Values.keda.enabled }}
  replicas: {{ $group.replicas }}
  {{- end }}
  # An old pod stops only after a new one has been ready for minReadySeconds. Readiness does not require owning a
  # partition, so the new pod never waits for the old one.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  minReadySeconds: 10
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $podLabels | nindent 8 }}
      {{- /* The identity is injected at pod creation, so changing it must trigger a rollout. */}}
      {{- with merge (include "ehbilling.identityAnnotations" (list $ $.Values.workloadIdentity.clientId) | fromYaml) $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "ehbilling.podSpec" $ | nindent 6 }}
      serviceAccountName: {{ include "ehbilling.serviceAccountName" $ }}
      # DRAIN_TIMEOUT plus 30 s to write the final checkpoints and release the partitions.
      terminationGracePeriodSeconds: {{ divf (include "ehbilling.milliseconds" $group.settings.DRAIN_TIMEOUT) 1000 | ceil | add 30 }}
      topologySpreadConstraints:
        {{- with $.Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- include "ehbilling.volumes" (list $ $group.secrets) | nindent 6 }}
      containers:
        - {{ include "ehbilling.container" (list $ "run" $group.settings $group.secrets) | indent 10 | trim }}
            # Unique among running pods. A restarted container keeps it, and so reclaims its partitions immediately.
            - name: EHBILLING_INSTANCE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            {{- range $name, $port := $ports }}
            - name: {{ $name }}
              containerPort: {{ $port }}
            {{- end }}
          # /livez depends on nothing outside the process, so an outage restarts no pod.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
{{- end }}
