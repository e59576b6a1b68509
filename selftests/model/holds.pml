/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cache's hold slots (lib/cache/hit.c) against retiring, releasing and destroying.
 *
 * Holders use no barrier. Their stores are releases and their loads acquires, which leaves one
 * reordering: a load may pass an earlier store. So each has a buffer of stores that others do
 * not see yet. It drains at any time, and at a lock or a membarrier(2).
 *
 * The claims: a held entry stays registered; a retired one is released once nobody holds it;
 * nobody reads an entry after the cache is destroyed.
 *
 * -DNO_...	removes one safeguard
 * -DREACH_...	fails where that path is taken, to show that it is
 */
#define HOLDERS 2
#define GETS 2
#define LIVES 2 /* the entry's memory is used again for a second registration */
#define NO_TOKEN 0

mtype = { EMPTY, HOLDING, LEAVING, FREE, CACHED, RETIRED };

mtype slot[HOLDERS] = EMPTY; /* as other threads see it */
chan buffer[HOLDERS] = [3] of { mtype };

byte token = NO_TOKEN; /* also the number of the registration */
byte registered;
mtype state = FREE;
bool locked, destroyed;
byte getting = HOLDERS, running = HOLDERS;

inline flush(thread)
{
	do
	:: buffer[thread] ? slot[thread]
	:: empty(buffer[thread]) -> break
	od
}

inline load_token(into)
{
	d_step { assert(!destroyed); into = token }
}

/* Under the lock. It reads one slot at a time. */
inline scan()
{
	held = slot[0] == HOLDING;
	held = held || slot[1] == HOLDING
}

inline release_if_unheld()
{
	scan();
	if
	:: !held -> registered = 0; state = FREE
	:: else -> held = false
	fi
}

inline put()
{
#if defined(NO_CHECK_AFTER_LETTING_GO)
	load_token(now);
#elif defined(NO_LEAVING_MARK)
	buffer[me] ! EMPTY;
	load_token(now);
#else
	buffer[me] ! LEAVING;
	load_token(now);
#endif
	if
	:: now != NO_TOKEN -> buffer[me] ! EMPTY
	:: else ->
		atomic { !locked -> assert(!destroyed); locked = true; flush(me) }
		slot[me] = EMPTY;
		if
		:: state == RETIRED ->
			release_if_unheld();
#ifdef REACH_RELEASE_AT_PUT
			assert(state != FREE)
#endif
		:: else
		fi;
		locked = false
	fi
}

#ifdef NO_RECHECK_AFTER_HOLD
#define confirmed true
#else
#define confirmed (now == found)
#endif

active [HOLDERS] proctype holder()
{
	byte me = _pid, gets = GETS, found, now;
	bool held;

	do
	:: gets ->
		gets--;
		load_token(found);
		if
		:: found != NO_TOKEN ->
			buffer[me] ! HOLDING;
			load_token(now);
			/* Destroy may run beside a put only once it has been told that gets are over. */
			if
			:: !gets -> atomic { flush(me); getting-- }
			:: else
			fi;
			assert(!confirmed || registered == found);
			put()
		:: else -> getting = getting - !gets
		fi;
		d_step { found = 0; now = 0 }
	:: else -> break
	od;
	atomic { flush(me); running-- }
}

active proctype memory()
{
end:	do
	:: buffer[0] ? slot[0]
	:: buffer[1] ? slot[1]
	od
}

active proctype owner()
{
	byte life;
	bool held;

	do
	:: atomic { life < LIVES && !locked && state == FREE -> life++; state = CACHED }
		registered = life;
		token = life;

		if
		:: life == LIVES -> break /* leave it for destroy */
		:: true
		fi;
		atomic { !locked -> locked = true }
		token = NO_TOKEN;
		state = RETIRED;
#ifndef NO_MEMBARRIER
		atomic { flush(0) }
		atomic { flush(1) }
#endif
		release_if_unheld();
		locked = false
	:: life == LIVES || !running -> break
	od;

	/* Destroy, tried again for as long as it finds the cache busy. */
	do
	:: atomic { !getting && !locked -> locked = true }
		d_step { held = slot[0] != EMPTY }
		d_step { held = held || slot[1] != EMPTY }
		if
		:: held -> held = false; locked = false
		:: else -> break
		fi
	od;
	destroyed = true;
	locked = false;

	!running;
	assert(state != RETIRED)
}
