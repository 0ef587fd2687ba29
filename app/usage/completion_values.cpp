#include "app/usage/completion_values.hpp"

#include <array>

#include "app/api/client.hpp"
#include "app/api/tenant_documents.hpp"
#include "app/config/presets.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/project/homes.hpp"

namespace postern {
namespace {

using Candidates = std::vector<Candidate>;

// A stopped `run` never answers, and must not hang the shell.
constexpr std::chrono::seconds completion_patience{3};

Candidates preset_candidates(const CommonOptions& /*common*/) {
  Candidates found;
  for (const auto& file : preset_files()) {
    found.push_back({std::string(file.name), description_of(file)});
  }
  return found;
}

Candidates profile_candidates(const CommonOptions& /*common*/) {
  Candidates found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(config_directory(), error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".yaml") found.push_back({entry->path().stem().native()});
  }
  return found;
}

Candidates home_candidates(const CommonOptions& common) {
  Candidates found;
  const auto state = common.state_directory();
  for (const auto& home : state ? view::list_homes(*state) : std::vector<view::ListedHome>()) {
    if (home.state == view::HomeState::named) found.push_back({home.path.filename().native()});
  }
  return found;
}

Candidates credential_candidates(const CommonOptions& common) {
  Candidates found;
  if (const auto config = load_config(common.config)) {
    for (const auto& [name, credential] : config->credentials) found.push_back({name});
  }
  return found;
}

template <class Item>
std::vector<Item> live_items(const CommonOptions& common, const char* route) {
  const auto path = common.state_directory();
  std::error_code error;
  const bool elsewhere = std::getenv("POSTERN_CONTROL_SOCKET") != nullptr;
  if (!path || (!elsewhere && !std::filesystem::exists(*path / "control", error))) return {};
  const auto state = StateDirectory::open(*path);
  if (!state) return {};
  Loop loop;
  const auto gathered = loop.run(within(completion_patience, gather<Item>(*state, route)));
  return gathered ? gathered->values() : std::vector<Item>();
}

Candidates session_candidates(const CommonOptions& common) {
  Candidates found;
  for (const auto& session : live_items<api::Session>(common, "/v1/sessions")) {
    found.push_back({session.name, fmt::format("{}, since {}", session.mode, session.started)});
  }
  return found;
}

Candidates tenant_candidates(const CommonOptions& common) {
  Candidates found;
  for (const auto& tenant : live_items<api::Tenant>(common, "/v1/tenants")) {
    found.push_back({tenant.name});
  }
  return found;
}

Candidates question_candidates(const CommonOptions& common) {
  Candidates found;
  for (const auto& question : live_items<api::Question>(common, "/v1/questions")) {
    found.push_back({question.id, describe(question)});
  }
  return found;
}

struct ValueSource {
  std::string_view command;  // this one and those under it
  std::string_view parameter;
  std::string_view choices;
  Candidates (*look_up)(const CommonOptions&) = nullptr;
};

// The first that fits is used.
constexpr auto value_sources = std::to_array<ValueSource>({
    {"postern", "--unlisted", "ask deny learn"},
    {"postern", "--decision", "allow deny"},
    {"postern answer", "ANSWER", "once session always deny"},
    {"postern audit export", "--format", "ocsf csv jsonl"},
    {"postern audit replay", "--fail-on", "any stricter looser"},
    {"postern ca", "rotate", "rotate"},
    {"postern completion", "SHELL", "bash zsh fish"},
    {"postern import", "FORMAT", "claude srt list"},
    {"postern session list", "--state", "active frozen failed"},
    {"postern", "--credential", "", credential_candidates},
    {"postern", "--home", "", home_candidates},
    {"postern", "--preset", "", preset_candidates},
    {"postern", "--profile", "", profile_candidates},
    {"postern", "--session", "", session_candidates},
    {"postern", "--tenant", "", tenant_candidates},
    {"postern tenant", "NAME", "", tenant_candidates},
    {"postern", "SESSION", "", session_candidates},
    {"postern answer", "ID", "", question_candidates},
    {"postern credential", "NAME", "", credential_candidates},
    {"postern preset", "NAME", "", preset_candidates},
    {"postern session create", "--from", "", session_candidates},
    {"postern session create", "NAME", ""},
    {"postern session", "NAME", "", session_candidates},
});

}  // namespace

std::vector<Candidate> candidates_for(std::string_view command, std::string_view parameter,
                                      const CommonOptions& common) {
  for (const auto& source : value_sources) {
    if (source.parameter != parameter || !command.starts_with(source.command)) continue;
    if (source.look_up != nullptr) return source.look_up(common);
    Candidates found;
    for (const auto choice : split(source.choices, ' ')) {
      if (!choice.empty()) found.push_back({std::string(choice)});
    }
    return found;
  }
  return {};
}

}  // namespace postern
