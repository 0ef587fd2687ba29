// `extends`: several files read as one tree.
#pragma once

#include "app/config/reader.hpp"

namespace postern {

inline constexpr std::size_t max_extends_depth = 8;
inline constexpr std::size_t max_layer_files = 32;

struct LayerFile {
  ConfigFile file;
  std::string text;
  std::size_t most_bytes;  // of its tree
};

// Finds and reads what an entry of `extends` names.
using LayerOpener = std::function<Result<LayerFile>(const YamlNode& entry)>;

struct Layered {
  YamlNode root;
  std::vector<std::filesystem::path> extended;  // the lowest first
};

// Lays `top` over what it extends, in order. A file that is named twice counts where it first is.
Layered read_layers(ConfigReader& reader, LayerFile top, const LayerOpener& open);

// Sections merge by key. Any other value takes the place of the base's, which stays `beneath` it:
// so lists add up, and a credential or a hook is never made of two files' halves.
void lay_over(YamlNode& base, YamlNode later);

// Whether an entry of `extends` is a profile's name, and no path.
bool names_profile(std::string_view entry);

}  // namespace postern
