# Alerts for Postern daemons, for Prometheus's `rule_files`. They assume no job's name.
# `critical` means that sandboxes have lost their network, or that the audit log has lost records.
groups:
  - name: postern
    rules:
      - alert: PosternDown
        expr: up == 0 and on (job, instance) max_over_time(postern_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its sandboxes may have no network."
      - alert: PosternStuck
        expr: postern_stuck > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.part }} of {{ $labels.instance }} does not answer."
      - alert: PosternAuditLogUnwritable
        expr: postern_audit_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't write its audit log, and lets nothing pass."
      - alert: PosternAuditRecordsLost
        expr: increase(postern_audit_lost_records_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The audit log of {{ $labels.instance }} has a gap."
      - alert: PosternAuditDiskFilling
        expr: postern_audit_disk_free_bytes < 0.1 * postern_audit_disk_size_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Less than a tenth of the audit disk of {{ $labels.instance }} is free."
      - alert: PosternShippingBehind
        expr: postern_audit_shipping_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The audit log of {{ $labels.instance }} does not reach its collector."
      - alert: PosternShippingRejected
        expr: increase(postern_audit_rejected_records_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The collector has rejected audit records of {{ $labels.instance }}."
      - alert: PosternSessionsNotRestored
        expr: postern_sessions{state="failed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sessions of {{ $labels.instance }} have not come back; see `postern session list`."
      - alert: PosternCredentialsFailing
        expr: >-
          sum without (protocol, reason)
          (rate(postern_failures_total{reason="credential_unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests on {{ $labels.instance }} get no credential; see `postern credential test`."
      - alert: PosternOriginsFailing
        # Over a tenth of the allowed flows, and over one in ten seconds.
        expr: >-
          sum without (protocol, reason) (rate(postern_failures_total{
          reason=~"dns_failed|connect_failed|origin_tls_failed|host_key_failed|origin_failed"}[5m]))
          > 0.1 * clamp_min(
          sum without (decision, reason) (rate(postern_decisions_total{decision="allow"}[5m])), 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Many flows of {{ $labels.instance }} fail on the way to their origins."
      - alert: PosternSlow
        expr: histogram_quantile(0.99, rate(postern_decision_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms to judge and log some requests."
      - alert: PosternOverloaded
        expr: histogram_quantile(0.9, rate(postern_worker_delay_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests on {{ $labels.instance }} wait over 100 ms for a busy worker."
      - alert: PosternSharesShort
        # The heaviest sessions are refused from about three quarters on.
        expr: >-
          postern_memory_bytes > 0.7 * postern_memory_limit_bytes
          or postern_descriptors > 0.7 * postern_descriptors_limit
          or postern_lookups > 0.7 * postern_lookups_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sessions of {{ $labels.instance }} run short of memory, descriptors or look-ups."
      - alert: PosternEvasion
        expr: sum without (action) (increase(postern_evasion_alerts_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A sandbox of {{ $labels.instance }} tried fronting, or to misuse a credential."
      - alert: PosternHookFailing
        expr: increase(postern_hook_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.hook }} hook of {{ $labels.instance }} fails."
      - alert: PosternReloadFailed
        expr: postern_config_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still runs its old config; `postern reload` says why."
      - alert: PosternRestartNeeded
        expr: postern_config_keys_needing_restart > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Part of the config of {{ $labels.instance }} waits for a restart or a takeover."
      - alert: PosternPodsUnwatched
        expr: postern_kubernetes_watching == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't watch its node's pods."
