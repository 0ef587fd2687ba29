#include "app/exits/made_namespace.hpp"

#include <fcntl.h>

#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/network/foreign_namespace.hpp"

namespace postern {
namespace {

constexpr std::uint64_t namespace_note_version = 1;

struct NamespaceNote {
  std::uint64_t version = namespace_note_version;
  std::string path;
  std::string identity;
};
BOOST_DESCRIBE_STRUCT(NamespaceNote, (), (version, path, identity))

// It need not outlast the kernel, since the namespace doesn't.
Result<> write_namespace_note(const std::filesystem::path& path, const NamespaceNote& note) {
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file && write_all(file.get(), write_json(to_json(note)) + "\n")) return {};
  return fail_errno("cannot write {}", path.native());
}

}  // namespace

Task<Result<>> make_missing_namespace(ExitPlan& plan, std::filesystem::path note) {
  if (auto checked = check_exit_plan(plan); !checked) co_return checked;
  // What Postern notes in a plan counts only when Postern itself has stored it.
  plan.namespace_id.reset();
  plan.namespace_made.reset();
  const std::string path = plan.path.value_or("");
  if (!plan.tap || !is_missing(path)) co_return {};
  auto made = co_await make_network_namespace();
  if (!made) co_return fail("cannot make {}: {}", path, made.error().message);
  auto done = write_namespace_note(note, {.path = path, .identity = made->mark});
  if (done) done = name_network_namespace(*made, path);
  plan.namespace_id = made->identity;
  plan.namespace_made = true;
  co_return done;
}

Task<> remove_noted_namespace(std::filesystem::path note) {
  const auto text = read_file(note);
  if (!text) co_return;
  // One that was cut short was written before anything had a path.
  if (const auto noted = from_json<NamespaceNote>(parse_json(*text).value_or(nullptr))) {
    if (noted->version != namespace_note_version) co_return;
    const auto removed = co_await remove_namespace_if_same(noted->path, noted->identity);
    if (!removed) {
      log_line(fmt::format("cannot remove the namespace {}: {}; the next start tries again",
                           printable(noted->path), removed.error().message));
      co_return;
    }
  }
  ::unlink(note.c_str());
}

}  // namespace postern
