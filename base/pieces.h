/* base/pieces.h: a long text made of immutable pieces, which many texts and threads can share without copying.
 * Pieces are compressed one by one, so that a gzipped text costs only as much as the pieces that are new in it. */
#pragma once
#include <sys/uio.h>

#include "base/buffer.h"

/* Has one reference. */
struct piece *piece_create(const char *text, size_t length, bool gzip);
void piece_release(struct piece *piece); /* accepts NULL */

/* Its spans, one after another, are the text once pieces_finish() has been called. */
struct pieces {
    bool gzip;
    size_t count, bytes;
    struct iovec *spans;
    struct piece **held;
    size_t spans_read;
    uint64_t fingerprint; /* of the plain text, as it was cut */
    uint32_t crc, plain_bytes;
    unsigned char trailer[10];
};

struct pieces *pieces_create(bool gzip);
void pieces_destroy(struct pieces *pieces); /* accepts NULL */
/* Takes a reference of its own. The piece must be compressed if and only if the text is. */
void pieces_add(struct pieces *pieces, struct piece *piece, bool after_comma);
void pieces_add_text(struct pieces *pieces, const char *text);
void pieces_finish(struct pieces *pieces);
/* Copies the next bytes of a finished text, as many as are left and fit, and returns how many. Uses up the spans. */
size_t pieces_read(struct pieces *pieces, char *out, size_t room);
