#include "app/control/metrics_text.hpp"

#include <fmt/core.h>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string as_seconds(std::uint64_t microseconds) {
  return fmt::format("{}", static_cast<double>(microseconds) / 1e6);
}

}  // namespace

MetricsText& MetricsText::begin(std::string_view name, std::string_view help,
                                std::string_view type) {
  name_ = name;
  text_ += fmt::format("# HELP postern_{0} {1}\n# TYPE postern_{0} {2}\n", name, help, type);
  return *this;
}

MetricsText& MetricsText::family(std::string_view name, std::string_view help) {
  return begin(name, help, name.ends_with("_total") ? "counter" : "gauge");
}

MetricsText& MetricsText::histogram_family(std::string_view name, std::string_view help) {
  return begin(name, help, "histogram");
}

void MetricsText::line(std::string_view ending, std::string_view labels, std::string_view value) {
  append_all(text_, {"postern_", name_, ending, labels.empty() ? "" : "{", labels,
                     labels.empty() ? " " : "} ", value, "\n"});
}

MetricsText& MetricsText::sample(std::uint64_t value, std::string_view labels) {
  line("", labels, std::to_string(value));
  return *this;
}

MetricsText& MetricsText::histogram(const Histogram& histogram, std::string_view labels) {
  const auto& bounds = Histogram::bounds_us;
  std::uint64_t count = 0;
  for (std::size_t at = 0; at <= bounds.size(); ++at) {
    count += histogram.counts.at(at);
    const auto bound = label("le", at < bounds.size() ? as_seconds(bounds.at(at)) : "+Inf");
    line("_bucket", labels.empty() ? bound : fmt::format("{},{}", labels, bound),
         std::to_string(count));
  }
  line("_sum", labels, as_seconds(histogram.total_us));
  line("_count", labels, std::to_string(count));
  return *this;
}

std::string MetricsText::label(std::string_view name, std::string_view value) {
  return fmt::format(R"({}="{}")", name, value);
}

}  // namespace postern
