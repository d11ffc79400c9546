# Prometheus rules for the metrics of `tmanom monitor --textfile`.
groups:
  - name: tmanom-health
    rules:
      - alert: TmanomStopped
        expr: >-
          time() - tmanom_last_success_timestamp_seconds > tmanom_max_idle_seconds
          or absent(tmanom_last_success_timestamp_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: tmanom has stopped. Run its command by hand to see why.
      - alert: TmanomCannotRead
        expr: tmanom_source_problems > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: tmanom cannot use a source, or a part of one. `tmanom monitor --status` names it.
      - alert: TmanomCannotDeliver
        expr: tmanom_undelivered_notices > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Notices wait for a sink. `tmanom monitor --status` names it.
      - alert: TmanomBlind
        expr: tmanom_scoring == 0 and tmanom_learning == 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: tmanom does not see the present traffic. `tmanom monitor --status` says why.
      - alert: TmanomCannotRefit
        expr: tmanom_refit_failed == 1
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: tmanom goes on with an old model. `tmanom monitor --status` says why.
      - alert: TmanomLacksLinkLoads
        expr: tmanom_lacking_loads == 1 and tmanom_learning == 0
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: Link loads confirm no event. `tmanom monitor --status` says why.
      - alert: TmanomNotScoring
        expr: tmanom_learning == 1
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: tmanom still has too little history to score.

  # Leave this group out if tmanom sends its own alerts with --alertmanager.
  - name: tmanom-events
    rules:
      - alert: TrafficAnomaly
        expr: >-
          tmanom_event_size{category="traffic"}
          * ignoring (severity, measure) group_left (severity) tmanom_event_severity
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.where }}: {{ $value | humanize }}
            {{- if eq $labels.measure "bits" }}b{{ else }} {{ $labels.measure }}{{ end }}/s
          url: &url >-
            {{ with printf "tmanom_event_info{event_id='%s'}" $labels.event_id | query -}}
            {{ . | first | label "url" }}{{ end }}
      - alert: TrafficDataFault
        expr: tmanom_event_severity{category="data"}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.where }}"
          url: *url
