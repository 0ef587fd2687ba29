#include "app/config/restart_keys.hpp"

namespace postern {
namespace {

class KeyKeeper {
 public:
  explicit KeyKeeper(std::vector<std::string>& differing) : differing_(differing) {}

  template <class T>
  void operator()(std::string_view key, T& next, const T& in_effect) const {
    if (next == in_effect) return;
    differing_.emplace_back(key);
    next = in_effect;
  }

  // Whether both have the section, so that its keys can be compared.
  template <class T>
  bool section(std::string_view key, std::optional<T>& next,
               const std::optional<T>& in_effect) const {
    if (next.has_value() == in_effect.has_value()) return next.has_value();
    differing_.emplace_back(key);
    next = in_effect;
    return false;
  }

 private:
  std::vector<std::string>& differing_;
};

void keep_audit_keys(const KeyKeeper& keep, Config& next, const Config& now) {
  keep("audit.dir", next.audit_directory, now.audit_directory);
  keep("audit.rotate_size", next.audit.rotate_size, now.audit.rotate_size);
  keep("audit.compress", next.audit.compress, now.audit.compress);
  keep("audit.max_age", next.audit.max_age, now.audit.max_age);
  keep("audit.max_size", next.audit.max_size, now.audit.max_size);
  keep("audit.session_quota", next.audit.session_quota, now.audit.session_quota);
  keep("audit.checkpoint_interval", next.audit.checkpoint_interval, now.audit.checkpoint_interval);
  if (!keep.section("audit.otlp", next.otlp, now.otlp)) return;
  keep("audit.otlp.endpoint", next.otlp.value().endpoint, now.otlp.value().endpoint);
  keep("audit.otlp.headers", next.otlp.value().headers, now.otlp.value().headers);
}

void keep_daemon_keys(const KeyKeeper& keep, DaemonConfig& next, const DaemonConfig& now) {
  keep("daemon.control.socket", next.control_socket, now.control_socket);
  keep("daemon.control.group", next.control_group, now.control_group);
  keep("daemon.metrics", next.metrics, now.metrics);
  keep("daemon.sealing_key", next.sealing_key, now.sealing_key);
  keep("daemon.workers", next.workers, now.workers);
}

void keep_node_keys(const KeyKeeper& keep, KubernetesConfig& next, const KubernetesConfig& now) {
  keep("kubernetes.listen", next.listen, now.listen);
  keep("kubernetes.proxy_url", next.proxy_url, now.proxy_url);
  keep("kubernetes.node", next.node, now.node);
  keep("kubernetes.server", next.server, now.server);
  keep("kubernetes.token_file", next.token_file, now.token_file);
  keep("kubernetes.ca_file", next.ca_file, now.ca_file);
  keep("kubernetes.require_uid", next.require_uid, now.require_uid);
  keep("kubernetes.pod_wait", next.pod_wait, now.pod_wait);
  keep("kubernetes.reuse_delay", next.reuse_delay, now.reuse_delay);
  keep("kubernetes.outage_grace", next.outage_grace, now.outage_grace);
}

}  // namespace

void keep_what_needs_a_restart(Config& next, const Config& in_effect) {
  const KeyKeeper keep(next.needs_restart);
  keep_audit_keys(keep, next, in_effect);
  if (keep.section("ca", next.ca, in_effect.ca)) {
    keep("ca.certificate", next.ca.value().certificate, in_effect.ca.value().certificate);
    keep("ca.key", next.ca.value().key, in_effect.ca.value().key);
  }
  keep_daemon_keys(keep, next.daemon, in_effect.daemon);
  if (keep.section("kubernetes", next.kubernetes, in_effect.kubernetes)) {
    keep_node_keys(keep, next.kubernetes.value(), in_effect.kubernetes.value());
  }
}

}  // namespace postern
