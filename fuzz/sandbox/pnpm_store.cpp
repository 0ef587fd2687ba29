// A sandbox can write the files that name pnpm's store.
#include "proxy/core/text.hpp"
#include "sandbox-glue/toolchains/pnpm.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const std::string text(input);
  const auto store = view::pnpm_store_in(text);
  ensure(view::pnpm_store_in("storeDir: /first\n" + text) == "/first", "the first line wins");
  if (!store) {
    ensure(view::pnpm_store_in(text + "\nstore-dir=/last") == "/last", "no line hides the next");
    return;
  }
  ensure(!store->contains('\n') && !store->contains('\0'), "a store is one path");
  ensure(store->size() <= input.size() && trim(*store) == *store, "with nothing around it");
  ensure(view::pnpm_store_in(text + "\nstoreDir: /last") == store, "later lines change nothing");
}
