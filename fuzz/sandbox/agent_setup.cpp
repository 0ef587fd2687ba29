// The text is read as an agent's settings in JSON and in TOML, and as a hook's command.
#include "sandbox-glue/agent/document_secrets.hpp"
#include "sandbox-glue/agent/documents.hpp"
#include "sandbox-glue/agent/named_paths.hpp"
#include "sandbox-glue/secrets/free_text.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const Environment variables{{"HOME", "/home/me"}, {"TOKEN", "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hs1"}};
  for (const auto& named : view::paths_in_command(input, variables)) {
    ensure(named.path.is_absolute() && named.path == view::tidy(named.path), "a path is tidy");
    ensure(named.variable.empty() || variables.contains(named.variable), "a variable is known");
  }
  std::size_t end = 0;
  for (const auto& secret : view::secrets_in_free_text(input)) {
    ensure(end <= secret.span.begin && secret.span.begin < secret.span.end, "secrets are in order");
    end = secret.span.end;
  }
  ensure(end <= input.size(), "secrets lie within the text");
  for (const char* name : {"settings.json", "config.toml"}) {
    const auto document = view::parse_document(name, input);
    if (!document) continue;
    ensure(view::parse_document(name, view::write_document(name, *document)).has_value(),
           "what is written can be read");
    view::paths_in_document(*document, variables);

    json::object merged{{"\x01own", 1}};
    view::apply_difference(merged, {}, *document);
    view::apply_difference(merged, *document, {});
    ensure(document->contains("\x01own") || merged == json::object{{"\x01own", 1}},
           "taking a document out of another leaves the other");

    json::object kept = *document;
    view::cover_document(kept, variables, [](const auto&) { return std::nullopt; }, true);
    ensure(kept == *document, "nothing but secrets changes");
    const auto covered =
        view::cover_document(kept, variables, [](const auto&) { return "covered"; }, false);
    ensure(!value_of(covered.variables, "TOKEN").contains("Zq7Lm2"), "a key's variable is covered");
  }
}
