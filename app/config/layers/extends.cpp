#include "app/config/layers/extends.hpp"

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

void check_config_version(ConfigReader& reader, const YamlNode* version) {
  if (version == nullptr) return;
  if (const auto number = reader.text(*version); number != "1" && number != "1.0") {
    reader.error(*version, "this Postern reads version 1, not '{}'; write `version: 1` or upgrade",
                 printable(number, 20));
  }
}

class LayerStack {
 public:
  LayerStack(ConfigReader& reader, const LayerOpener& open) : reader_(reader), open_(open) {}

  void add(LayerFile layer) {
    above_.push_back(layer.file.path);
    YamlNode root = reader_.parse(std::move(layer.file), layer.text, layer.most_bytes);
    check_config_version(reader_, root.find("version"));
    for (const auto* entry : ConfigReader::items(root.find("extends"))) add_base(*entry);
    lay_over(layered_.root, std::move(root));
    if (above_.size() > 1) layered_.extended.push_back(above_.back());
    above_.pop_back();
  }

  Layered take() { return std::move(layered_); }

 private:
  void add_base(const YamlNode& entry) {
    if (reader_.text(entry).empty()) return;
    auto base = reader_.take(entry, open_(entry));
    if (!base || reader_.failed() || is_among(layered_.extended, base->file.path)) return;
    if (is_among(above_, base->file.path)) {
      reader_.error(entry, "`extends` leads back to {}; remove one step of the circle",
                    printable(base->file.name));
    } else if (above_.size() > max_extends_depth) {
      reader_.error(entry, "`extends` goes {} files deep at most; list the files side by side",
                    max_extends_depth);
    } else if (above_.size() + layered_.extended.size() >= max_layer_files) {
      reader_.error(entry, "a config has {} files at most; join some", max_layer_files);
    } else {
      add(std::move(*base));
    }
  }

  ConfigReader& reader_;
  const LayerOpener& open_;
  std::vector<std::filesystem::path> above_;  // those that are being read
  Layered layered_;
};

// `section` is the top-level key that `base` stands under, if it lies that deep.
void merge_layer_keys(YamlNode& base, YamlNode later, int depth, std::string_view section) {
  if (later.kind == YamlNode::Kind::empty) return;
  // What is no map stays, for its reader to refuse.
  if (base.kind != YamlNode::Kind::map || later.kind != YamlNode::Kind::map) {
    if (base.kind == YamlNode::Kind::empty || base.kind == YamlNode::Kind::map) {
      base = std::move(later);
    }
    return;
  }
  for (YamlNode& entry : later.children) {
    YamlNode* earlier = base.find(entry.key);
    const bool is_table = (base.key == "policy" && entry.key == "budget") ||
                          (base.key == "network" && entry.key == "hosts") || base.key == "tenants";
    if (earlier == nullptr) {
      base.children.push_back(std::move(entry));
    } else if ((depth == 0 && entry.key != "ceiling") || (depth == 1 && is_table)) {
      merge_layer_keys(*earlier, std::move(entry), depth + 1, base.key);
    } else {
      // A name's fixed answer is one value, however many addresses it has.
      if (section != "network") entry.beneath = std::make_shared<YamlNode>(std::move(*earlier));
      *earlier = std::move(entry);
    }
  }
}

}  // namespace

Layered read_layers(ConfigReader& reader, LayerFile top, const LayerOpener& open) {
  LayerStack stack(reader, open);
  stack.add(std::move(top));
  return stack.take();
}

void lay_over(YamlNode& base, YamlNode later) {
  merge_layer_keys(base, std::move(later), 0, "");
}

bool names_profile(std::string_view entry) {
  return !entry.contains('/') && !entry.ends_with(".yaml") && !entry.ends_with(".yml") &&
         !entry.ends_with(".json");
}

}  // namespace postern
