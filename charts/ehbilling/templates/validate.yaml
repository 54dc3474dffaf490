{{- with include "ehbilling.releaseErrors" . | splitList "\n" | compact | uniq -}}
{{- fail (printf "these values cannot be installed:\n- %s" (join "\n- " .)) -}}
{{- end -}}
