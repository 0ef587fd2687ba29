#include "sandbox-glue/changes/tool.hpp"

#include <sys/wait.h>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {
namespace {

// Not PATH, which may lead to places that a sandbox can write.
constexpr std::string_view system_programs =
    "/usr/bin:/usr/local/bin:/bin:/run/current-system/sw/bin";

Result<std::string> read_from_start(const UniqueFd& file) {
  ::lseek(file.get(), 0, SEEK_SET);
  return read_all(file.get(), std::size_t{1} << 30U);
}

}  // namespace

Result<ToolOutcome> run_tool(const ToolCall& call) {
  const auto& name = call.words.front();
  const auto program = find_program(name, system_programs);
  if (!program) return fail("{} is not installed in /usr/bin or /usr/local/bin", name);
  Launch launch{
      .program = *program,
      .arguments = call.words,
      .environment = {fmt::format("PATH={}", system_programs), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1",
                      "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
                      "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1"}};
  launch.environment.insert(launch.environment.end(), call.variables.begin(), call.variables.end());

  std::vector<std::string_view> texts{call.input, "", ""};
  texts.insert(texts.end(), call.files.begin(), call.files.end());
  std::vector<UniqueFd> files;
  for (const auto text : texts) {
    auto file = memory_file(text);
    if (!file) return pass(file);
    launch.fds.push_back(file->get());
    files.push_back(std::move(*file));
  }
  if (call.input_file >= 0) launch.fds[0] = call.input_file;
  if (call.output_file >= 0) launch.fds[1] = call.output_file;

  auto child = Child::start(launch);
  if (!child) return pass(child);
  siginfo_t ended{};
  // `Child` reaps it.
  while (::waitid(P_PID, static_cast<id_t>((*child)->pid()), &ended, WEXITED | WNOWAIT) != 0) {
    if (errno != EINTR) return fail_errno("cannot wait for {}", name);
  }
  auto output = read_from_start(files[1]);
  if (!output) return pass(output);
  const auto complaint = read_from_start(files[2]).value_or("");
  return ToolOutcome{ended.si_code == CLD_EXITED ? ended.si_status : 128 + ended.si_status,
                     std::move(*output), printable(split_once(trim(complaint), '\n').first, 300)};
}

Result<std::string> tool_output(const ToolCall& call) {
  auto outcome = run_tool(call);
  if (!outcome) return pass(outcome);
  if (outcome->status == 0) return std::move(outcome->output);
  return fail("{} failed: {}", call.words.front(), outcome->complaint);
}

}  // namespace postern::view
