/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Arming, invalidating, revalidating and looking up, for one page of an address space.
 *
 * Two threads look the page up without end, while two others change its mapping, CHANGES times
 * in all. A frame that is neither mapped nor pinned can come back at the next fault.
 *
 * The claim, in finish_lookup(): a look-up never returns a registration that had lost its page
 * when the look-up began.
 *
 * -DEVENTS	the client has plain watches and trusts the ring, as the adapters do
 * -DNO_...	removes one safeguard
 * -DREACH_...	fails where that path is taken, to show that it is
 */
#ifndef CHANGES
#define CHANGES 2
#endif
#define LOOKERS 2
#define ENTRIES 3 /* one cached, and one for each looker */
#define NONE ENTRIES

#define WORD_DEAD 0
#define WORD_SUSPECT 1

mtype = { ARMING, VALID, SUSPECT, DEAD };

/* A watch, and the registration that it belongs to. All zero when free. */
typedef Entry {
	mtype state;
	byte word;
	byte changes;
	byte recorded; /* the frame that arming found */
	byte pinned; /* the frame that the registration holds */
	byte token; /* the library's copy */
	byte holds;
	bool forbidden[LOOKERS] /* for the claim */
};

/* Memory */
byte backing; /* the frame that a fault would map, or 0 for a new one */
bool mapped;
byte changes_left = CHANGES;

/* The module */
Entry entry[ENTRIES];
byte in_flight;
byte head, lost, announced;
byte queued; /* a ring of one event */

/* The library */
byte cached = NONE;
byte tail, lost_seen, drained;
bool draining;

#define is_free(frame) \
	(entry[0].pinned != frame && entry[1].pinned != frame && entry[2].pinned != frame)

inline fault()
{
	if
	:: backing
	:: !backing && is_free(1) -> backing = 1
	:: !backing && is_free(2) -> backing = 2
	:: !backing && !is_free(1) && !is_free(2) -> backing = (is_free(3) -> 3 : 4)
	fi;
	mapped = true
}

/* The module. An atomic step is one section under its lock, or one look at the page. */

#ifdef NO_INFLIGHT_WAIT
#define settled true
#else
#define settled (!in_flight)
#endif

#ifdef NO_SEQUENCE_CHECK
#define undisturbed true
#else
#define undisturbed (entry[held].changes == sequence)
#endif

inline push_event(id)
{
#ifdef EVENTS
	if
	:: head == tail -> queued = id; head++
	:: else -> lost++
	fi;
	announced++
#else
	skip
#endif
}

inline revoke(id, to)
{
	entry[id].state = to;
	entry[id].word = (to == DEAD -> WORD_DEAD : WORD_SUSPECT);
	push_event(id)
}

/* A change comes between any two tokens of a watch, so this never repeats one. */
inline issue_token()
{
	entry[held].state = VALID;
	entry[held].word = WORD_SUSPECT + 1 + entry[held].changes
}

inline apply_change(id)
{
	if
	:: entry[id].state && entry[id].state != DEAD ->
		entry[id].changes++;
		if
		:: entry[id].state != ARMING && kills -> revoke(id, DEAD)
		:: entry[id].state == VALID && !kills -> revoke(id, SUSPECT)
		:: else
		fi
	:: else
	fi
}

inline apply_to_all()
{
	d_step { apply_change(0); apply_change(1); apply_change(2); kills = false }
}

inline arm()
{
	do
	::	d_step { settled -> sequence = entry[held].changes }
#ifndef EVENTS
		atomic { fault(); entry[held].recorded = backing }
#endif
		atomic {
			if
			:: undisturbed -> issue_token(); token = entry[held].word; sequence = 0; break
			:: else -> sequence = 0
			fi
		}
	od
}

/* Leaves a token in "token", or 0. */
inline revalidate()
{
	do
	:: atomic { entry[held].state != SUSPECT -> token = entry[held].word; break }
	:: d_step { entry[held].state == SUSPECT && settled -> sequence = entry[held].changes }
		atomic {
#ifndef NO_FAULT_BEFORE_MATCH
			fault();
#endif
			same = backing == entry[held].recorded
		}
		d_step {
			if
			:: entry[held].state == SUSPECT && !same -> revoke(held, DEAD)
			:: entry[held].state == SUSPECT && same && undisturbed -> issue_token()
			:: else
			fi;
			sequence = 0;
			same = false
		}
	od
}

/* The library. An atomic step is one section under its lock, or one load. */

inline release_if_unheld(id)
{
	if
	:: id != cached && !entry[id].holds ->
		entry[id].state = 0;
		entry[id].word = WORD_DEAD;
		entry[id].changes = 0;
		entry[id].recorded = 0;
		entry[id].pinned = 0;
		entry[id].token = 0;
		entry[id].forbidden[0] = false;
		entry[id].forbidden[1] = false
	:: else
	fi
}

inline put()
{
	entry[held].holds--;
	release_if_unheld(held);
	held = 0;
	token = 0
}

#define has_lost_page(id) (entry[id].pinned && entry[id].pinned != backing)

inline forbid(first, second, third)
{
	entry[0].forbidden[me] = first;
	entry[1].forbidden[me] = second;
	entry[2].forbidden[me] = third
}

inline finish_lookup()
{
	assert(!entry[held].forbidden[me]);
	forbid(false, false, false);
	put()
}

/* The words, and not the events, say what happened. */
inline look_at(id)
{
	if
	:: id != NONE && id == cached && entry[id].word <= WORD_SUSPECT ->
		held = id;
		cached = NONE;
		release_if_unheld(held);
		held = 0
	:: else
	fi
}

inline drain()
{
	d_step { !draining -> draining = true; sequence = announced }
	d_step { has_event = head != tail; token = lost }
	d_step {
		if
		:: has_event -> look_at(queued); queued = 0; tail++; has_event = false
		:: else
		fi
	}
	d_step {
#ifndef NO_OVERFLOW_RESCAN
		if
		:: token != lost_seen -> look_at(cached)
		:: else
		fi;
#endif
		lost_seen = token;
		token = 0
	}
	d_step { drained = sequence; sequence = 0; draining = false }
}

#ifdef NO_CHECK_AFTER_REGISTERING
#define unchanged true
#else
#define unchanged (token && entry[held].word == token)
#endif

active [LOOKERS] proctype looker()
{
	byte me = _pid, held, token, sequence;
	bool same, has_event;

begin:	atomic {
		forbid(has_lost_page(0), has_lost_page(1), has_lost_page(2));
		if
		:: announced == drained -> goto find
		:: else
		fi
	}
	drain();

find:	atomic {
		if
		:: cached == NONE -> goto miss
		:: else -> held = cached; entry[held].holds++
		fi
	}
	atomic {
		if
#ifdef EVENTS
		:: true ->
#else
		:: else
		:: entry[held].word == entry[held].token ->
#endif
#ifdef REACH_HIT
			assert(false);
#endif
			finish_lookup();
			goto begin
		fi
	}
	revalidate();
	atomic {
		if
		:: token && cached == held ->
#ifdef REACH_REVALIDATED_HIT
			assert(false);
#endif
			entry[held].token = (entry[held].word == token -> token : entry[held].token);
			finish_lookup();
			goto begin
		:: else -> cached = (cached == held -> NONE : cached); put()
		fi
	}

miss:	atomic {
		held = (!entry[0].state -> 0 : (!entry[1].state -> 1 : 2));
		assert(!entry[held].state);
		entry[held].state = ARMING;
		entry[held].holds = 1
	}
	arm();
	atomic { fault(); entry[held].pinned = backing }
#ifdef NO_BAN_ON_REVALIDATING_ACROSS_WINDOW
	revalidate();
#endif
	/* What cannot be cached is handed out all the same. A retry is like another look-up. */
	atomic {
		if
		:: unchanged && cached == NONE -> cached = held; entry[held].token = token
		:: else
		fi;
		finish_lookup();
		goto begin
	}
}

active [2] proctype changer()
{
	bool kills;

end:	do
	::	atomic {
			changes_left -> changes_left--;
			in_flight++;
			if
			:: kills = true /* an unmap */
#ifndef EVENTS
			:: kills = false
#endif
			fi;
#ifndef NO_REVOKE_AT_START
			apply_to_all()
#endif
		}
		atomic {
			if
			:: mapped = false; backing = 0 /* discarded */
			:: mapped = false /* paged out */
			:: skip /* only apparent */
			fi
		}
		atomic {
			in_flight--;
#ifdef NO_REVOKE_AT_START
			apply_to_all()
#endif
		}
	od
}

/* A page that is not mapped can leave its file with no notification at all. */
active proctype page_cache()
{
end:	do
	:: d_step { backing && !mapped -> backing = 0 }
	od
}

#ifdef EVENTS
active proctype other_watch()
{
	d_step { push_event(NONE) }
}
#endif
