// The process's figures, in Prometheus's text format. No label has a value that a sandbox chose.
#pragma once

#include "app/kubernetes/node_status.hpp"
#include "app/questions/question_board.hpp"

namespace postern {

class PrometheusMetrics {
 public:
  PrometheusMetrics(SessionTable& sessions, ProxyWorkers& proxy, const QuestionBoard& questions);
  // `node` is null outside Kubernetes.
  Task<Result<std::string>> render(const NodeStatus* node);

 private:
  void count(std::string_view event, const json::object& data);

  const SessionTable& sessions_;
  ProxyWorkers& proxy_;
  const QuestionBoard& questions_;
  // By event, and then by the value of that event's one label.
  std::map<std::string_view, std::map<std::string, std::uint64_t>> counts_;
  SessionEvents::Subscription subscription_;
};

}  // namespace postern
