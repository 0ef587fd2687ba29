// Slots in a request's path and body.
#pragma once

#include <span>

#include "proxy/core/secret.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/wire/secrets/body_fields.hpp"

namespace postern {

// Whether the slot is a field of this request's body.
bool is_in_body_of(const OtherSlot& slot, const RequestHead& request);

// Whether the body must be held, for a slot that one of these has at the destination.
bool has_slot_in_body(std::span<const SessionCredential> credentials,
                      const Destination& destination, const RequestHead& request);

// What stands in the slot, as a view of `path`. Nothing unless the path begins as the slot does.
std::optional<std::string_view> text_in_path(const OtherSlot& slot, std::string_view path);
// Whether some origin could find a key in the slot, however the path is spelled.
bool could_fill_path(const OtherSlot& slot, std::string_view path);

// The field that an origin could take for the slot, or null. Refuses a body that has several.
Verdict<const BodyField*> field_for(const OtherSlot& slot, std::span<const BodyField> fields);

// Puts the value in the place of the placeholder, and mends the body's length. False if the
// placeholder is not there, or the value can't be written there.
bool fill_other_slot(const SessionCredential& credential, const Secret& value, RequestHead& request,
                     std::string& body);

}  // namespace postern
