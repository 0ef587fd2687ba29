#include "app/kubernetes/ended_pods.hpp"

#include <unistd.h>

#include "app/state/stored_format.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

struct EndedPodsFile {
  std::uint64_t version = 1;
  std::vector<std::string> uids;
};
BOOST_DESCRIBE_STRUCT(EndedPodsFile, (), (version, uids))

}  // namespace

Result<EndedPods> EndedPods::load(std::filesystem::path file) {
  EndedPods ended(std::move(file));
  if (::access(ended.file_.c_str(), F_OK) != 0 && errno == ENOENT) return ended;
  auto text = read_file(ended.file_);
  if (!text) return pass(text);
  const auto stored = parse_versioned<EndedPodsFile>(*text, EndedPodsFile().version);
  if (!stored) return fail("cannot use {}: {}", ended.file_.native(), stored.error().message);
  ended.uids_.insert(stored->uids.begin(), stored->uids.end());
  return ended;
}

Result<> EndedPods::add(const std::string& uid) {
  uids_.insert(uid);
  const EndedPodsFile stored{.uids = {uids_.begin(), uids_.end()}};
  return replace_file(file_, write_json(to_json(stored)) + "\n");
}

}  // namespace postern
