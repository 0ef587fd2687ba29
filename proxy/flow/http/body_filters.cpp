#include "proxy/flow/http/body_filters.hpp"

#include "proxy/flow/http/leak_guard.hpp"
#include "proxy/flow/llm/model_request.hpp"
#include "proxy/io/holdings.hpp"
#include "proxy/wire/content/method_override.hpp"

namespace postern {
namespace {

class StopAtMethodOverride final : public BodyFilter {
 public:
  explicit StopAtMethodOverride(BodyOverrideSearch search) : search_(std::move(search)) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    if (auto clean = search_.search(piece); !clean) return pass(clean);
    return piece;
  }

 private:
  BodyOverrideSearch search_;
};

class ObserveActions final : public BodyFilter {
 public:
  ObserveActions(ActionObserver observer, std::vector<Action>& actions)
      : observer_(std::move(observer)), actions_(actions) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    if (auto found = observer_.feed(piece)) actions_ = std::move(*found);
    std::size_t bytes = observer_.held_bytes();
    for (const Action& action : actions_) bytes += sizeof action + action.name.size();
    charge_ = MemoryCharge(bytes);
    return piece;
  }
  Verdict<std::string_view> finish(Fields& /*trailers*/) override { return feed({}); }

 private:
  ActionObserver observer_;
  std::vector<Action>& actions_;
  MemoryCharge charge_;
};

class ObservePushReport final : public BodyFilter {
 public:
  explicit ObservePushReport(std::vector<std::string>& rejected) : rejected_(rejected) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    reader_.feed(piece, rejected_);
    return piece;
  }

 private:
  PushReportReader reader_;
  std::vector<std::string>& rejected_;
};

class CountUpload final : public BodyFilter {
 public:
  explicit CountUpload(Traffic& traffic) : traffic_(traffic) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    if (auto counted = traffic_.count_out(piece.size()); !counted) return pass(counted);
    return piece;
  }
  Verdict<std::string_view> finish(Fields& trailers) override {
    if (auto counted = traffic_.count_out(bytes_in_fields(trailers)); !counted)
      return pass(counted);
    return {};
  }

 private:
  Traffic& traffic_;
};

class CountDownload final : public BodyFilter {
 public:
  explicit CountDownload(Traffic& traffic) : traffic_(traffic) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    traffic_.count_in(piece.size());
    return piece;
  }

 private:
  Traffic& traffic_;
};

class MaskSecrets final : public BodyFilter {
 public:
  MaskSecrets(std::shared_ptr<const Mask> mask, BodyMasker masker)
      : mask_(std::move(mask)), masker_(std::move(masker)) {}

  Verdict<std::string_view> feed(std::string_view piece) override {
    auto cleared = masker_.feed(piece);
    const auto bytes = masker_.memory_bytes();
    if (bytes == 0 || Holdings::current() == nullptr) return cleared;
    // A few bytes can make a decoder take megabytes, long before the next read is held back.
    charge_ = MemoryCharge(bytes);
    if (auto room = Holdings::current()->check_reading(); !room) {
      return refuse(Reason::limit_exceeded, "{}", room.error().message);
    }
    return cleared;
  }
  Verdict<std::string_view> finish(Fields& trailers) override {
    mask_->apply(trailers);
    return masker_.finish();
  }
  std::size_t piece_limit() const override { return masker_.piece_limit(); }

 private:
  std::shared_ptr<const Mask> mask_;
  BodyMasker masker_;
  MemoryCharge charge_;
};

}  // namespace

BodyChain request_filters(const RequestHead& head, const BodyNeeds& needs, Traffic& traffic) {
  BodyChain chain;
  if (auto search = needs.guard_method ? BodyOverrideSearch::for_request(head) : std::nullopt) {
    chain.add<StopAtMethodOverride>(std::move(*search));
  }
  if (needs.watch) chain.add(leak_filter(needs.watch, head));
  if (auto observer = needs.actions != nullptr ? ActionObserver::for_request(head) : std::nullopt) {
    chain.add<ObserveActions>(std::move(*observer), *needs.actions);
  }
  chain.add<CountUpload>(traffic);
  return chain;
}

Verdict<BodyChain> reply_filters(const ResponseHead& head, const BodyNeeds& needs,
                                 Traffic& traffic) {
  BodyChain chain;
  chain.add<CountDownload>(traffic);
  if (needs.rejected != nullptr) chain.add<ObservePushReport>(*needs.rejected);
  if (auto usage = needs.model != nullptr ? needs.model->reply_filter(head) : nullptr) {
    chain.add(std::move(usage));
  }
  if (needs.mask) {
    auto masker = BodyMasker::open(needs.mask, head);
    if (!masker) return pass(masker);
    chain.add<MaskSecrets>(needs.mask, std::move(*masker));
  }
  return chain;
}

std::uint64_t bytes_in_fields(const Fields& fields) {
  std::uint64_t size = 0;
  for (const auto& field : fields) size += field.name.size() + field.value.size() + 4;
  return size;
}

std::uint64_t bytes_in_head(const RequestHead& request) {
  return request.method.size() + request.target.size() + bytes_in_fields(request.fields);
}

}  // namespace postern
