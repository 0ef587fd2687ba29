#pragma once

#include <map>
#include <string>
#include <vector>

namespace postern {

// A `source:` of the config, already checked, with its paths made absolute. Each type of source
// reads its own keys.
struct SourceSettings {
  std::string type;
  std::map<std::string, std::string> values;                       // `name`, `path`
  std::map<std::string, std::vector<std::string>> lists;           // `argv`
  std::map<std::string, std::map<std::string, std::string>> maps;  // name to text
  std::map<std::string, SourceSettings> secrets;                   // what this source needs itself

  bool operator==(const SourceSettings&) const = default;
};

}  // namespace postern
