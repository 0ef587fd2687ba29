// A copy of some of the API server's objects, kept current by a list and then watches.
//
// A watch that ends or is cut goes on from the last version seen. After 410 Gone or any failure
// the objects are listed again, so the copy never counts as current while it is catching up.
#pragma once

#include "sandbox-glue/kubernetes/api_client.hpp"
#include "sandbox-glue/kubernetes/objects.hpp"

namespace postern::kubernetes {

struct Selection {
  std::string path;  // `/api/v1/pods`
  std::string field_selector;
};

// For `Pod` and `ConfigMap`.
template <class Object>
class Mirror {
 public:
  // `changed` is called whenever a member below gives something new. It must not destroy this.
  Mirror(ApiClient& client, Selection selection, std::function<void()> changed);

  // By uid. During an outage they stay as they were last seen.
  const std::map<std::string, Object>& objects() const { return objects_; }
  bool is_current() const { return current_; }
  // Why it is not current. Nothing while a list is being tried for the first time.
  const std::optional<Error>& failure() const { return failure_; }
  // When it was last known to be current.
  Clock::time_point last_heard() const { return last_heard_; }
  std::uint64_t lists() const { return lists_; }

 private:
  enum class Next { watch, list };

  Task<> keep_current();
  Task<Result<>> list();
  // Nothing if the page is too long.
  Task<Result<std::optional<ListPage>>> fetch_page(std::string query);
  Task<Result<>> watch_until_gone();
  Task<Result<Next>> watch(std::chrono::seconds duration);
  void apply(const WatchEvent& event);

  ApiClient& client_;
  std::string target_;
  std::function<void()> changed_;
  std::map<std::string, Object> objects_;
  std::string version_;
  bool current_ = false;
  std::optional<Error> failure_;
  Clock::time_point last_heard_;
  std::uint64_t lists_ = 0;
  Jobs upkeep_;
};

}  // namespace postern::kubernetes
