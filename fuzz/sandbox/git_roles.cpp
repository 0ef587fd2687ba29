// The first line is a path below a git directory, and the rest what a sandbox writes there.
#include "proxy/core/text.hpp"
#include "sandbox-glue/git/plan.hpp"
#include "sandbox-glue/git/roles.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  if (const auto plan = view::GitPlan::decode(input)) {
    ensure(view::GitPlan::decode(plan->encode())->encode() == plan->encode(), "a plan is stable");
  }
  const auto [name, text] = split_once(input, '\n');
  const auto path = fmt::format("/g/{}", name);
  // The kernel gives no such names.
  if (path.contains("//") || path.ends_with('/') || path.contains('\0')) return;
  const auto place = view::place_in_git(path, 2, 2, false);
  ensure(path.starts_with(place.git_directory) && path.ends_with(place.name),
         "the parts are its own");
  if (place.role == view::GitRole::data) {
    ensure(place.name != "config" && place.name != "commondir" && place.name != "index" &&
               (!place.name.starts_with("hooks/") || place.name.ends_with(".sample")),
           "what git obeys is not data");
  }
  const auto allowed = view::text_for_host(place.name, text, "");
  if (place.role != view::GitRole::text || !allowed || !place.name.ends_with("todo")) return;
  for (const auto line : split(*allowed, '\n')) {
    ensure(!trim(line).starts_with("exec") && !trim(line).starts_with('x'), "no step is a command");
  }
  ensure(text.contains("# held") || view::text_for_sandbox(*allowed) == text,
         "the sandbox sees the steps that it wrote");
}
