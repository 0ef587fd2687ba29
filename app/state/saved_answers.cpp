#include "app/state/saved_answers.hpp"

#include <algorithm>
#include <set>

#include "app/config/config.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"

namespace postern {
namespace {

constexpr std::uint64_t answers_format_version = 1;
constexpr std::chrono::seconds answers_lock_patience{5};

// Rules are stored as people write them, which stays readable when `Rule` grows.
struct StoredAnswer {
  std::string rule;
  std::string saved_at;
};
BOOST_DESCRIBE_STRUCT(StoredAnswer, (), (rule, saved_at))

struct StoredVersion {
  std::uint64_t version;
};
BOOST_DESCRIBE_STRUCT(StoredVersion, (), (version))

struct StoredFile {
  std::uint64_t version;
  std::map<std::string, std::vector<StoredAnswer>> scopes;
};
BOOST_DESCRIBE_STRUCT(StoredFile, (), (version, scopes))

Result<std::vector<SavedAnswer>> decode_answers(std::string_view text) {
  auto document = parse_json(text);
  if (!document) return pass(document);
  auto header = from_json<StoredVersion>(*document);
  if (!header) return pass(header);
  if (header->version != answers_format_version) {
    return fail("it has format version {}, which needs a {} Postern", header->version,
                header->version > answers_format_version ? "newer" : "different");
  }
  auto file = from_json<StoredFile>(*document);
  if (!file) return pass(file);
  std::vector<SavedAnswer> answers;
  for (const auto& [scope, stored_answers] : file->scopes) {
    for (const auto& stored : stored_answers) {
      auto rule = parse_rule(stored.rule, "answer");
      if (!rule) return pass(rule);
      answers.push_back({scope, std::move(*rule), stored.saved_at});
    }
  }
  return answers;
}

Result<> write_answers(const StateDirectory& state, const std::vector<SavedAnswer>& answers) {
  StoredFile file{answers_format_version};
  for (const auto& answer : answers) {
    file.scopes[answer.scope].push_back({describe(answer.rule), answer.saved_at});
  }
  const std::string text = write_json(to_json(file)) + "\n";
  // One entry that can't be read back would take all the others with it.
  if (auto readable = decode_answers(text); !readable) return pass(readable);
  return replace_file(state.saved_answers(), text);
}

// `edit` says whether it changed anything.
Result<> change_answers(const StateDirectory& state,
                        const std::function<bool(std::vector<SavedAnswer>&)>& edit) {
  auto lock = state.lock("approvals", answers_lock_patience);
  if (!lock) return pass(lock);
  if (!*lock) return fail("another process keeps {} locked", state.saved_answers().native());
  auto answers = read_saved_answers(state);
  if (!answers) return pass(answers);
  return edit(*answers) ? write_answers(state, *answers) : Result<>();
}

}  // namespace

Result<std::vector<SavedAnswer>> read_saved_answers(const StateDirectory& state) {
  const auto path = state.saved_answers();
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return {};
  auto text = read_file(path);
  if (!text) return pass(text);
  auto answers = decode_answers(*text);
  if (answers) return answers;
  return fail("cannot use the saved answers in {}: {}; mend the file or move it away",
              path.native(), answers.error().message);
}

Result<> save_answer(const StateDirectory& state, const std::string& scope, const Rule& rule) {
  return change_answers(state, [&](std::vector<SavedAnswer>& answers) {
    const auto same = [&](const SavedAnswer& answer) {
      return answer.scope == scope && describe(answer.rule) == describe(rule);
    };
    if (std::ranges::any_of(answers, same)) return false;
    answers.push_back({scope, rule, format_time(wall_now())});
    return true;
  });
}

Result<> rename_scopes(const StateDirectory& state,
                       const std::map<std::string, std::string>& renamed) {
  return change_answers(state, [&](std::vector<SavedAnswer>& answers) {
    for (auto& answer : answers) {
      if (renamed.contains(answer.scope)) answer.scope = renamed.at(answer.scope);
    }
    std::set<std::pair<std::string, std::string>> seen;
    std::erase_if(answers, [&seen](const SavedAnswer& answer) {
      return !seen.emplace(answer.scope, describe(answer.rule)).second;
    });
    return true;
  });
}

Result<std::vector<SavedAnswer>> forget_answers(
    const StateDirectory& state, const std::function<bool(const SavedAnswer&)>& unwanted) {
  std::vector<SavedAnswer> forgotten;
  auto changed = change_answers(state, [&](std::vector<SavedAnswer>& answers) {
    std::ranges::copy_if(answers, std::back_inserter(forgotten), unwanted);
    return std::erase_if(answers, unwanted) > 0;
  });
  if (!changed) return pass(changed);
  return forgotten;
}

std::string scope_of_tenant(std::string_view tenant, std::string_view scope) {
  return fmt::format("{}:{}", tenant, scope);
}

// The scope of a `run` has a path, which may have a colon too.
std::string_view tenant_of_scope(std::string_view scope) {
  const auto tenant = scope.substr(0, scope.find(':'));
  return tenant != scope && is_alnum_or("._-", tenant) ? tenant : std::string_view();
}

std::vector<Rule> rules_of_scope(const std::vector<SavedAnswer>& answers, std::string_view scope) {
  std::vector<Rule> rules;
  for (const auto& answer : answers) {
    if (answer.scope == scope) rules.push_back(answer.rule);
  }
  return rules;
}

}  // namespace postern
