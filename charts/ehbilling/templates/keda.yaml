{{- if .Values.keda.enabled }}
{{- range $group := include "ehbilling.groups" . | fromJsonArray }}
{{- $trigger := include (printf "ehbilling.keda.%s" $group.settings.SOURCE) (list $.Values $group) | fromYaml }}
{{- $metadata := dict "name" $group.fullname "namespace" $.Release.Namespace "labels" (include "ehbilling.labels" $ | fromYaml) }}
{{- $auth := dict }}
{{- range $parameter, $setting := $trigger.secrets }}
{{- with get $group.secrets $setting }}
{{- $_ := set $auth "secretTargetRef" (append ($auth.secretTargetRef | default list) (dict "parameter" $parameter "name" .name "key" .key)) }}
{{- end }}
{{- end }}
{{- range $parameter, $_ := $trigger.plain }}
{{- $_ := set $auth "configMapTargetRef" (append ($auth.configMapTargetRef | default list) (dict "parameter" $parameter "name" (printf "%s-keda" $group.fullname) "key" $parameter)) }}
{{- end }}
{{- with $trigger.identity }}
{{- $_ := set $auth "podIdentity" (dict "provider" "azure-workload" "identityId" .) }}
{{- end }}
{{- with $trigger.plain }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (printf "%s-keda" $group.fullname)) $metadata | toYaml | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $auth }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ $group.fullname }}
  minReplicaCount: {{ $group.replicas }}
  maxReplicaCount: {{ $.Values.keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change rebalances partitions, so scale down after a delay and by one pod at a time.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    - type: {{ $trigger.type }}
      metadata: {{- toYaml $trigger.metadata | nindent 8 }}
      {{- if $auth }}
      authenticationRef:
        name: {{ $group.fullname }}
      {{- end }}
{{- end }}
{{- end }}
