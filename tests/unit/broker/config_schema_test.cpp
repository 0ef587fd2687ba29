// The sources' part of configs/config.schema.json is made from their keys. After a change to those,
// `POSTERN_REWRITE_SCHEMA=1 build/test/tests/unit/unit_broker '[schema]'` writes it again.
#include <cstdlib>

#include "broker/source_schema.hpp"
#include "catch.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string quoted_list(const std::vector<std::string>& words) {
  return "[\"" + join(words, "\", \"") + "\"]";
}

std::string shape_of(const SourceKey& key) {
  const std::string scalar = R"({"type": ["string", "number", "boolean"]})";
  const auto words = split(key.choices, ' ');
  std::string choice = R"({"enum": )" + quoted_list({words.begin(), words.end()}) + "}";
  switch (key.kind) {
    case KeyKind::flag:
      return R"({"type": "boolean"})";
    case KeyKind::number:
      return fmt::format(R"({{"type": "integer", "minimum": {}}})", key.least);
    case KeyKind::duration:
      return R"({"$ref": "#/$defs/duration"})";
    case KeyKind::json:
      return R"({"type": ["object", "string"]})";
    case KeyKind::list:
      if (key.name != "argv") return R"({"$ref": "#/$defs/texts"})";
      return fmt::format(R"({{"anyOf": [{0}, {{"type": ["array", "null"], "items": {0}}}]}})",
                         scalar);
    case KeyKind::map:
      return fmt::format(R"({{"type": ["object", "null"], "additionalProperties": {}}})",
                         key.choices.empty() ? scalar : choice);
    case KeyKind::source:
      return R"({"$ref": "#/$defs/source"})";
    case KeyKind::text_or_source:
      return R"({"anyOf": [{"type": ["string", "number"]}, {"$ref": "#/$defs/source"}]})";
    case KeyKind::text:
    case KeyKind::path:
    case KeyKind::url:
      break;
  }
  if (!key.choices.empty()) return choice;
  return key.name.ends_with("_id") ? R"({"type": ["string", "number"]})"
                                   : R"({"type": "string", "minLength": 1})";
}

std::string definition_of(const std::string& type) {
  std::string properties;
  std::vector<std::string> required{"type"};
  for (const SourceKey& key : source_keys(type)) {
    properties += fmt::format(",\n        \"{}\": {}", key.name, shape_of(key));
    if (key.required) required.emplace_back(key.name);
  }
  return fmt::format(R"(    "{0}_source": {{
      "type": "object",
      "properties": {{
        "type": {{"const": "{0}"}}{1}
      }},
      "additionalProperties": false,
      "required": {2}
    }},
)",
                     type, properties, quoted_list(required));
}

std::string source_definitions() {
  auto types = source_type_names();
  std::erase(types, "value");  // only the API takes it
  std::vector<std::string> branches;
  branches.reserve(types.size());
  std::string definitions;
  for (const auto& type : types) {
    branches.push_back(fmt::format(R"({{"if": {{"properties": {{"type": {{"const": "{0}"}}}}}}, )"
                                   R"("then": {{"$ref": "#/$defs/{0}_source"}}}})",
                                   type));
    definitions += definition_of(type);
  }
  return fmt::format(R"(    "source": {{
      "type": "object",
      "required": ["type"],
      "properties": {{
        "type": {{"enum": {}}}
      }},
      "allOf": [
        {}
      ]
    }},
{})",
                     quoted_list(types), join(branches, ",\n        "), definitions);
}

TEST_CASE("the config's schema has each type of source as its keys describe it", "[schema]") {
  const std::string stored = read_file(POSTERN_CONFIG_SCHEMA).value();
  const auto start = stored.find("\n    \"source\": {\n") + 1;
  const auto end = stored.find("    \"network\": {\n", start);
  REQUIRE((start > 0 && end != std::string::npos));
  const auto wanted = stored.substr(0, start) + source_definitions() + stored.substr(end);
  if (std::getenv("POSTERN_REWRITE_SCHEMA") != nullptr) {
    REQUIRE(replace_file(POSTERN_CONFIG_SCHEMA, wanted, 0644));
  } else {
    INFO("run this test with POSTERN_REWRITE_SCHEMA=1");
    CHECK(stored.substr(start, end - start) == source_definitions());
  }
}

}  // namespace
}  // namespace postern
