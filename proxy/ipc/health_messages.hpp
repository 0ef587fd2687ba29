// How the supervisor learns that the broker and each worker are well, and what a worker has done.
#pragma once

#include "proxy/core/latency.hpp"
#include "proxy/ipc/session_messages.hpp"

namespace postern {

inline constexpr std::size_t reason_count = static_cast<std::size_t>(Reason::origin_failed) + 1;
// Each `Protocol`, and then a look-up of records.
inline constexpr std::size_t flow_kind_count = protocol_names.size() + 1;
inline constexpr std::size_t status_class_count = 5;

// Of something that all sessions share.
struct ResourceUse {
  std::uint64_t held = 0;      // by the sessions of the worker that answers
  std::uint64_t overhead = 0;  // of the whole process
  std::uint64_t bound = 0;
};
BOOST_DESCRIBE_STRUCT(ResourceUse, (), (held, overhead, bound))

// Of all the sessions that a worker has had.
struct WorkerFigures {
  using Counts = std::vector<std::uint64_t>;
  static std::size_t place_of_failure(std::size_t flow_kind, Reason reason) {
    return flow_kind * reason_count + static_cast<std::size_t>(reason);
  }

  Counts decisions = Counts(reason_count);
  Counts failures = Counts(flow_kind_count * reason_count);  // of flows that had been allowed
  Counts replies = Counts(status_class_count);               // from 1xx on
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  Tokens tokens;
  std::uint64_t audit_outages = 0;
  // These are filled in for a report.
  std::uint64_t audit_lost_records = 0;
  std::uint64_t audit_disk_bytes = 0;  // 0 if the file system does not say
  std::uint64_t audit_disk_free_bytes = 0;
  std::uint64_t connections = 0;
  std::uint64_t flows = 0;
  Latencies latencies;
  ResourceUse memory;
  ResourceUse descriptors;
  ResourceUse lookups;
};
BOOST_DESCRIBE_STRUCT(WorkerFigures, (),
                      (decisions, failures, replies, bytes_out, bytes_in, tokens, audit_outages,
                       audit_lost_records, audit_disk_bytes, audit_disk_free_bytes, connections,
                       flows, latencies, memory, descriptors, lookups))

struct WorkerReport {
  bool audit_is_writable;
  std::optional<WorkerFigures> figures;
};
BOOST_DESCRIBE_STRUCT(WorkerReport, (), (audit_is_writable, figures))

struct CheckWorker {
  static constexpr std::string_view type = "check_worker";
  using Reply = WorkerReport;
  bool with_figures;
};
BOOST_DESCRIBE_STRUCT(CheckWorker, (), (with_figures))

struct CheckBroker {
  static constexpr std::string_view type = "check_broker";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(CheckBroker, (), ())

}  // namespace postern
