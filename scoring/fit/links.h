/* scoring/fit/links.h: which of a node's cards are best connected to one another. */
#pragma once
#include "scoring/model/node.h"

/* Moves the best-linked devices to the front, `cards` of them. They come in order of preference, which settles ties. */
void links_choose(const struct node *node, uint8_t *devices, size_t count, size_t cards);
