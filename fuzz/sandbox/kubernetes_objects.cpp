#include "sandbox-glue/kubernetes/objects.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  using kubernetes::Pod;
  std::ignore = kubernetes::status_message(input);
  if (const auto page = kubernetes::ListPage::parse(input)) {
    for (const auto& item : page->items) {
      std::ignore = Pod::read(item);
      std::ignore = kubernetes::ConfigMap::read(item);
    }
  }
  const auto event = kubernetes::WatchEvent::parse(input);
  const auto whole = parse_json(input);
  if (!event || !whole || event->kind == kubernetes::WatchEvent::Kind::gone) return;
  ensure(Pod::read(event->object) == Pod::read(whole->at("object")),
         "cutting off what is deeply nested changes nothing that is read");
}
