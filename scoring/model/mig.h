/* scoring/model/mig.h: MIG profile names, each model's geometry, and which sets of instances one card can hold. */
#pragma once
#include "scoring/model/inventory.h"

enum {
    MIG_MAX_INSTANCES = 7, /* on one card */
    MIG_POSITIONS = 16,    /* starts are below this; the tables use 4, 8 or 12 of them */
    MIG_ANY_START = -1,
    MIG_MAX_PROFILES = 6, /* plain ones, of one model */
};

struct mig_name {
    int instance_slices; /* the 3 of 3g.20gb and of 1c.3g.20gb */
    int compute_slices;  /* the same, but the 1 of 1c.3g.20gb */
    int gigabytes;       /* nominal */
    char suffix[PROFILE_SIZE];
    char text[PROFILE_SIZE]; /* as the driver spells it: 1g.5gb+me, where labels and resources have 1g.5gb.me */
};

/* False if the text is no profile name, or is too long. */
bool mig_name_parse(const char *text, struct mig_name *out);

/* The geometry is that of the GPU instance, which the devices of a subdivided profile share. */
struct mig_profile {
    struct mig_name name;
    int card_slices; /* compute slices of the whole card */
    int size;        /* positions that it covers: its memory slices, in the driver's unit */
    unsigned starts; /* bit n is set if it may start at position n */
    int max_per_card;
    int32_t memory_mib; /* usable, the least that any driver is known to give; 0 if unknown */
    bool known;         /* false: not in the tables, so only its compute slices limit it */
};

/* The model is matched by its words in any case, so NVIDIA's, GKE's and the driver's spellings all work. */
struct mig_profile mig_profile_of(const char *model, const struct mig_name *name);

struct mig_instance {
    const struct mig_profile *profile;
    int start; /* or MIG_ANY_START */
};

struct mig_layout {
    int count;
    struct mig_instance instances[MIG_MAX_INSTANCES];
};

/* Gives a legal start to each instance that has none. False, with nothing changed, if no card can hold them all. */
bool mig_arrange(struct mig_layout *layout);
bool mig_layout_is_legal(const struct mig_layout *layout);

/* The plain profiles of a card, smallest first; none for a model that is not in the tables. Its memory tells apart
 * models that share a name. */
int mig_card_profiles(const struct card *card, struct mig_profile out[MIG_MAX_PROFILES]);
/* As many instances of the profile as one card holds, each at a legal start. */
struct mig_layout mig_fill(const struct mig_profile *profile);
