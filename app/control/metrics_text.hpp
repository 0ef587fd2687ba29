// Prometheus's text format. Names get the prefix `postern_`, and their endings give their types.
#pragma once

#include <string>
#include <string_view>

#include "proxy/core/latency.hpp"

namespace postern {

class MetricsText {
 public:
  // What follows belongs to this one.
  MetricsText& family(std::string_view name, std::string_view help);
  MetricsText& histogram_family(std::string_view name, std::string_view help);
  // `labels` are as `label` gives them, joined by commas.
  MetricsText& sample(std::uint64_t value, std::string_view labels = {});
  MetricsText& flag(bool value) { return sample(value ? 1 : 0); }
  MetricsText& histogram(const Histogram& histogram, std::string_view labels = {});
  std::string take() { return std::move(text_); }

  // `value` is one of Postern's own words, and needs no escaping.
  static std::string label(std::string_view name, std::string_view value);

 private:
  MetricsText& begin(std::string_view name, std::string_view help, std::string_view type);
  void line(std::string_view ending, std::string_view labels, std::string_view value);

  std::string_view name_;
  std::string text_;
};

}  // namespace postern
