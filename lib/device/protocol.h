/* SPDX-License-Identifier: MIT */
/*
 * User space's half of the protocol, which the monitor and the cache both use.
 *
 * Arming a watch records the frames under a range, and gives a token. The caller then registers the
 * range, and confirms that the watch's word still holds that token. Only this confirmation proves
 * that the registration has the recorded frames.
 *
 * Comparing frames later could not prove it. Until the registration pins a frame, that frame can be
 * freed, another can be registered in its place, and the first can come back. So a watch that turns
 * suspect between arming and confirming is thrown away, and only a confirmed watch may be
 * revalidated.
 */
#ifndef MRW_DEVICE_PROTOCOL_H
#define MRW_DEVICE_PROTOCOL_H

#include "device/device.h"

/* No word ever holds this. */
#define MRW_NO_TOKEN UINT64_MAX

/*
 * A proof is a token together with a pointer to the watch's word. The pages are in place while the
 * word equals the token. Any thread may read both without a lock.
 */
struct mrw_proof {
	uint64_t token;
	const uint64_t *word;
};

/* The memory that pinning a range holds: see struct mrwatch_footprint. */
struct mrw_footprint {
	uint64_t bytes;
	uint64_t before;
	uint64_t after;
};

struct mrw_armed {
	uint64_t id; /* 0 if arming failed */
	struct mrw_proof proof;
	struct mrw_footprint footprint; /* of a pinned watch */
};

/* @flags are MRWATCH_WATCH_* bits. Events about the watch carry @cookie. */
int mrw_arm(struct mrw_device *device, uintptr_t addr, size_t len, uint32_t flags, uint64_t cookie,
	    struct mrw_armed *armed);

/*
 * Returns true if the range has not changed since it was armed. Call it once the range is
 * registered, under the lock that is held while events are handled.
 */
bool mrw_confirm(struct mrw_device *device, uint64_t id, struct mrw_proof *proof);

/*
 * Have the module compare the recorded frames with the page tables. This can sleep, so hold no
 * lock, but keep the registration alive. Pass @token to mrw_proof_renew() after a success.
 */
int mrw_revalidate(struct mrw_device *device, uint64_t id, uint32_t flags, uint64_t *token);

static inline uint64_t mrw_proof_word(const struct mrw_proof *proof)
{
	return load_acquire(load_acquire(&proof->word));
}

static inline bool mrw_proof_word_is(const struct mrw_proof *proof, uint64_t value)
{
	const uint64_t *word = load_acquire(&proof->word);

	return is_equal_acquire(word, value);
}

static inline bool mrw_proof_holds(const struct mrw_proof *proof)
{
	return mrw_proof_word_is(proof, load_acquire(&proof->token));
}

/* Whoever reads the new token also sees what was written before this. */
static inline void mrw_proof_publish(struct mrw_proof *proof, struct mrw_proof value)
{
	store_release(&proof->word, value.word);
	store_release(&proof->token, value.token);
}

/* Points the proof at a constant dead word, which equals no token that a reader may have loaded. */
static inline void mrw_proof_withdraw(struct mrw_proof *proof)
{
	static const uint64_t dead = MRWATCH_WORD_DEAD;

	mrw_proof_publish(proof, (struct mrw_proof){ MRW_NO_TOKEN, &dead });
}

/*
 * Stores the @token of a revalidation, under the same lock as mrw_confirm(). Returns false if the
 * word no longer holds it, because of another change or a newer token.
 */
static inline bool mrw_proof_renew(struct mrw_proof *proof, uint64_t token)
{
	if (mrw_proof_word(proof) != token)
		return false;
	store_release(&proof->token, token);
	return true;
}

#endif /* MRW_DEVICE_PROTOCOL_H */
