// The process's figures, in Prometheus's text format. No label has a value that a sandbox chose,
// and each counter is there from the start with every value of its labels.
#pragma once

#include "app/audit/shipping_status.hpp"
#include "app/control/metrics_text.hpp"
#include "app/control/watchdog.hpp"
#include "app/kubernetes/node_status.hpp"
#include "app/questions/question_board.hpp"
#include "app/sessions/sessions.hpp"

namespace postern {

class PrometheusMetrics {
 public:
  PrometheusMetrics(Sessions& sessions, const QuestionBoard& questions, const Watchdog& watchdog);
  // `node` is null outside Kubernetes, and `shipping` without a collector.
  std::string render(bool is_ready, const NodeStatus* node, const ShippingStatus* shipping) const;

 private:
  void count(std::string_view event, const json::object& data);
  void add_process_metrics(MetricsText& text, bool is_ready) const;
  void add_session_metrics(MetricsText& text) const;

  const Sessions& sessions_;
  const QuestionBoard& questions_;
  const Watchdog& watchdog_;
  WallTime started_ = wall_now();
  bool last_reload_failed_ = false;
  // By event, and then by the value of that event's one label.
  std::map<std::string_view, std::map<std::string, std::uint64_t>> counts_;
  SessionEvents::Subscription subscription_;
};

}  // namespace postern
