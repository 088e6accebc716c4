{{/* Empty if renewal is off. The defaults are here too, since --reuse-values leaves them out. */}}
{{- define "certrotor.renewalSchedule" -}}
{{- $renewal := .Values.hooks.renewal | default dict -}}
{{- if dig "enabled" true $renewal -}}{{- $renewal.schedule | default "*/5 * * * *" -}}{{- end -}}
{{- end -}}

{{/* The minutes in a duration such as 90m, 12h or 30d. Empty for any other form. */}}
{{- define "certrotor.minutes" -}}
{{- if regexMatch "^[1-9][0-9]{0,5}[mhd]$" (toString .) -}}
{{- mul (regexFind "[0-9]+" .) (get (dict "m" 1 "h" 60 "d" 1440) (trunc -1 .)) -}}
{{- end -}}
{{- end -}}

{{/*
(list SCHEDULE CONFIG PLACE) refuses the plain cases of what lib/config/pace.ts would refuse in every
run. A test holds the two equal. Other forms are left to the run.
*/}}
{{- define "certrotor.requirePace" -}}
{{- $schedule := first . -}}
{{- $config := index . 1 -}}
{{- $gap := 0 -}}
{{- if regexMatch `^\*/[1-5]?[0-9]( \*){4}$` $schedule -}}{{- $gap = regexFind "[0-9]+" $schedule | atoi -}}
{{- else if regexMatch `^([0-9]+( \*){4}|@hourly)$` $schedule -}}{{- $gap = 60 -}}
{{- else if regexMatch `^([0-9]+ [0-9]+( \*){3}|@daily)$` $schedule -}}{{- $gap = 1440 -}}
{{- end -}}
{{- range $config.certificates -}}
  {{- $settings := merge (dict) . (pick ($config.defaults | default dict) "duration" "renewBefore" "mode") -}}
  {{- $duration := include "certrotor.minutes" $settings.duration | atoi -}}
  {{- $usual := maxf (mulf $duration 0.33) (minf 10 (divf $duration 2)) -}}
  {{- $due := empty $settings.renewBefore | ternary $usual (include "certrotor.minutes" $settings.renewBefore | float64) -}}
  {{- if and (ne (toString $settings.mode) "monitor") (gt $due 0.0) (lt $due (float64 $gap)) -}}
    {{- fail (printf "%s: %q cannot keep up: %dm pass between runs, and %q is due only %vm before it expires. Run it more often, or lengthen duration or renewBefore" (last $) $schedule $gap .name $due) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
