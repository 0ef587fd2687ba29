#pragma once

#include <memory>

namespace postern {

template <auto release>
struct CDeleter {
  void operator()(auto* object) const { release(object); }
};

// Owns an object of a C library: `CPtr<X509, X509_free>`.
template <class T, auto release>
using CPtr = std::unique_ptr<T, CDeleter<release>>;

}  // namespace postern
