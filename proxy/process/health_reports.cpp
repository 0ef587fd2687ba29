#include "proxy/process/health_reports.hpp"

#include "proxy/session/figures.hpp"

namespace postern {
namespace {

ResourceUse use_of(Resource resource) {
  return {held_on_this_thread(resource), overhead_of(resource), bound_of(resource)};
}

WorkerFigures current_figures(const LiveSessions& sessions, const AuditWriter& audit) {
  WorkerFigures figures = figures_of_thread();
  figures.latencies = latencies_of_thread();
  figures.audit_lost_records = audit.lost_in_all();
  figures.memory = use_of(Resource::memory);
  figures.memory.held += held_on_this_thread(Resource::tables);
  figures.memory.overhead += overhead_of(Resource::tables);
  figures.descriptors = use_of(Resource::descriptors);
  figures.lookups = use_of(Resource::lookups);
  if (const auto room = audit.room()) {
    figures.audit_disk_bytes = room->size;
    figures.audit_disk_free_bytes = room->free;
  }
  for (const auto& [id, live] : sessions) {
    figures.connections += live->connections.size();
    live->session.add_open_flows_to(figures);
  }
  return figures;
}

Task<Result<WorkerReport>> report_health(CheckWorker message, const LiveSessions& sessions,
                                         AuditLog* audit) {
  if (audit == nullptr) co_return fail("the proxy has no settings yet");
  audit->look_at_disk();
  WorkerReport report{audit->check().has_value()};
  if (message.with_figures) report.figures = current_figures(sessions, audit->writer());
  co_return report;
}

}  // namespace

void serve_health_reports(Channel& supervisor, const LiveSessions& sessions,
                          const std::unique_ptr<AuditLog>& audit) {
  supervisor.serve<CheckWorker>(
      [&sessions, &audit](CheckWorker message, const Descriptors& /*fds*/) {
        return report_health(message, sessions, audit.get());
      });
}

}  // namespace postern
