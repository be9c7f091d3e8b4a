#include "base/pieces.h"

#include <stdatomic.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    WINDOW_BITS = 12, /* pieces are a few KiB, and zlib clears its tables for each */
    MEMORY_LEVEL = 5,
    FLUSH_BYTES = 16,
};

/* Its bytes start with a comma, which pieces_add() includes or skips, so that a JSON list needs one span for each item
 * and none for the commas. */
struct piece {
    atomic_uint references;
    uint32_t crc;
    uint64_t fingerprint;
    size_t plain_bytes, comma_bytes, bytes;
    char data[];
};

/* RFC 1952's header, and from RFC 1951 a stored block of one comma. */
static const unsigned char gzip_header[] = {0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 0xff};
static const unsigned char stored_comma[] = {0, 1, 0, 0xfe, 0xff, ','};

/* The blocks end on a byte boundary and refer to nothing before them, so they can follow any others. */
static void add_deflated(struct buffer *out, const char *text, size_t length)
{
    z_stream stream = {.next_in = (const Bytef *)text, .avail_in = length};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, -WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    stream.avail_out = deflateBound(&stream, length) + FLUSH_BYTES;
    buffer_reserve(out, stream.avail_out);
    stream.next_out = (Bytef *)out->data + out->length;
    if (deflate(&stream, Z_SYNC_FLUSH) != Z_OK || !stream.avail_out)
        abort();
    out->length += stream.total_out;
    deflateEnd(&stream);
}

struct piece *piece_create(const char *text, size_t length, bool gzip)
{
    AUTO_BUFFER data = {0};
    buffer_add(&data, gzip ? (const void *)stored_comma : ",", gzip ? sizeof stored_comma : 1);
    size_t comma_bytes = data.length;
    if (gzip)
        add_deflated(&data, text, length);
    else
        buffer_add(&data, text, length);
    struct piece *piece = must(malloc(sizeof *piece + data.length));
    atomic_init(&piece->references, 1);
    piece->crc = gzip ? crc32_z(0, (const Bytef *)text, length) : 0;
    piece->fingerprint = key_of_bytes(text, length);
    piece->plain_bytes = length;
    piece->comma_bytes = comma_bytes;
    piece->bytes = data.length;
    memcpy(piece->data, data.data, data.length);
    return piece;
}

void piece_release(struct piece *piece)
{
    if (piece && atomic_fetch_sub(&piece->references, 1) == 1)
        free(piece);
}

/* `owner` is NULL for bytes that outlive the text. */
static void add_span(struct pieces *pieces, const void *start, size_t bytes, struct piece *owner)
{
    pieces->held = array_grow(pieces->held, pieces->count, sizeof(struct piece *));
    pieces->held[pieces->count] = owner;
    *APPEND(pieces->spans, pieces->count) = (struct iovec){(void *)start, bytes};
    pieces->bytes += bytes;
}

struct pieces *pieces_create(bool gzip)
{
    struct pieces *pieces = NEW(struct pieces);
    pieces->gzip = gzip;
    if (gzip)
        add_span(pieces, gzip_header, sizeof gzip_header, NULL);
    return pieces;
}

void pieces_destroy(struct pieces *pieces)
{
    if (!pieces)
        return;
    for (size_t i = 0; i < pieces->count; i++)
        piece_release(pieces->held[i]);
    free(pieces->held);
    free(pieces->spans);
    free(pieces);
}

void pieces_add(struct pieces *pieces, struct piece *piece, bool after_comma)
{
    size_t skipped = after_comma ? 0 : piece->comma_bytes;
    piece->references++;
    add_span(pieces, piece->data + skipped, piece->bytes - skipped, piece);
    uint64_t chain[] = {pieces->fingerprint, piece->fingerprint, after_comma};
    pieces->fingerprint = key_of_bytes(chain, sizeof chain);
    if (!pieces->gzip)
        return;
    pieces->crc = crc32(pieces->crc, (const Bytef *)",", after_comma);
    pieces->crc = crc32_combine(pieces->crc, piece->crc, piece->plain_bytes);
    pieces->plain_bytes += after_comma + piece->plain_bytes;
}

void pieces_add_text(struct pieces *pieces, const char *text)
{
    struct piece *piece = piece_create(text, strlen(text), pieces->gzip);
    pieces_add(pieces, piece, false);
    piece_release(piece);
}

void pieces_finish(struct pieces *pieces)
{
    if (!pieces->gzip)
        return;
    pieces->trailer[0] = 3; /* with the zero after it, an empty last block */
    for (int i = 0; i < 4; i++) {
        pieces->trailer[2 + i] = pieces->crc >> 8 * i;
        pieces->trailer[6 + i] = pieces->plain_bytes >> 8 * i;
    }
    add_span(pieces, pieces->trailer, sizeof pieces->trailer, NULL);
}

size_t pieces_read(struct pieces *pieces, char *out, size_t room)
{
    size_t copied = 0;
    while (copied < room && pieces->spans_read < pieces->count) {
        struct iovec *span = &pieces->spans[pieces->spans_read];
        size_t bytes = MIN(span->iov_len, room - copied);
        memcpy(out + copied, span->iov_base, bytes);
        copied += bytes;
        *span = (struct iovec){(char *)span->iov_base + bytes, span->iov_len - bytes};
        pieces->spans_read += !span->iov_len;
    }
    return copied;
}
