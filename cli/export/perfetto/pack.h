/* A direct encoder for the packets that nearly every entry becomes. protobuf-c does the others, and is the reference
 * for this. */
#pragma once

#include "lib/text/out.h"
#include "proto/perfetto.pb-c.h"

/* Appends a packet, with its tag and length. One that has an event has a time and no other content. */
void pack_packet(struct out *out, const Perfetto__Packet *packet);
