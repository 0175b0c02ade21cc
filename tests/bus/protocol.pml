/* A model of one link (src/bus/ring.cpp, outlet.cpp, inlet.cpp), for the model checker spin.
 *
 * Each statement is one access to shared memory, and either process may be killed between any two.
 * A stopped process is one that is not scheduled, so that is covered too. Memory is sequentially
 * consistent here; ring.cpp says why its orderings give that where it matters.
 *
 * It shows that a reader never sees a wrong or changing frame, that messages come in order, that
 * each is received or counted, that no slot is lost, and that nobody sleeps for ever.
 *
 * LOSSLESS selects that delivery. Each FAULT_* plants a mistake that the checker must find. */

#define DEPTH 2
#define HELD 2
#define MESSAGES 4
#define TICKETS (DEPTH + HELD)
#define SLOTS (TICKETS + 1)
#define NONE 255

#define TAKEN 0
#define QUEUED 1
#define DROPPED 2
#define STATE(position, phase) ((position) * 4 + (phase))

/* Shared memory. A frame is the position of its message, and 0 while it is being written. */
byte frame[SLOTS];
byte state[DEPTH], entry_ticket[DEPTH], entry_slot[DEPTH];
byte returned_count[TICKETS], returned_ticket[TICKETS];
byte offered;
bool wake_reader, wake_publisher;

/* The kernel: bells, and sockets that hang up at a death. */
bool reader_bell, publisher_bell;
bool publisher_gone, reader_gone;

/* Not part of the protocol: what the assertions compare with. */
byte pushed, drops_made;
bool has_sent_all, is_quiet;

active proctype publisher() provided (!publisher_gone) {
  byte position = 1, returns_seen, slot, ticket, i;
  byte slot_of[TICKETS] = NONE; /* Only the publisher knows who holds what. */
  byte ticket_at[DEPTH];
  bool in_use[SLOTS];

#define RELEASE(t) assert(slot_of[t] != NONE); in_use[slot_of[t]] = false; slot_of[t] = NONE
#define COLLECT \
  do \
  :: d_step { returned_count[returns_seen % TICKETS] == returns_seen + 1 -> \
       i = returned_ticket[returns_seen % TICKETS]; RELEASE(i); returns_seen++; i = 0 } \
  :: else -> break \
  od; skip
#define IS_FULL (position > DEPTH && state[position % DEPTH] == STATE(position - DEPTH, QUEUED))

  do
  :: position > MESSAGES -> break
  :: else ->
#ifdef LOSSLESS
    do
    :: !IS_FULL || reader_gone -> break
    :: else ->
      wake_publisher = true;
      if
      :: IS_FULL -> atomic { publisher_bell || reader_gone -> publisher_bell = false }
      :: else
      fi
    od;
#endif
    COLLECT;
    if
#ifdef FAULT_TIMEOUT_IS_DEATH
    :: wake_reader == false -> d_step { for (i : 0 .. SLOTS - 1) { in_use[i] = false }; i = 0 }
#endif
    :: reader_gone -> break
    :: !reader_gone
    fi;

    /* Loan a slot, and write it. There must be one: the reader's share is bounded. */
    d_step { slot = 0; do :: in_use[slot] -> slot++ :: else -> break od; in_use[slot] = true };
    frame[slot] = 0;
#ifndef FAULT_PUBLISH_UNFINISHED
    frame[slot] = position;
#endif
    offered++;

#ifndef LOSSLESS
#define DROP d_step { state[position % DEPTH] = STATE(position - DEPTH, DROPPED); drops_made++ }
    if
#ifdef FAULT_DROP_WITHOUT_CAS
    :: IS_FULL -> DROP;
#else
    :: atomic { IS_FULL -> DROP };
#endif
      d_step { i = ticket_at[position % DEPTH]; RELEASE(i); i = 0 }
    :: else
    fi;
#endif
    /* Collecting again is what makes sure of a ticket. */
    COLLECT;
    d_step {
      ticket = 0;
      do :: slot_of[ticket] != NONE -> ticket++ :: else -> break od;
      slot_of[ticket] = slot;
      ticket_at[position % DEPTH] = ticket
    };
    entry_ticket[position % DEPTH] = ticket;
    entry_slot[position % DEPTH] = slot;
    d_step { state[position % DEPTH] = STATE(position, QUEUED); pushed++ };
#ifdef FAULT_PUBLISH_UNFINISHED
    frame[slot] = position;
#endif
    if
    :: atomic { wake_reader -> wake_reader = false }; reader_bell = true
    :: else
    fi;
    d_step { position++; slot = 0; ticket = 0 }
  od;

  /* It lives on, so that a lost wake-up is not hidden by a hang-up. Once the reader has seen and
   * released everything, every slot must come back. */
  has_sent_all = true;
  if
  :: reader_gone
  :: is_quiet ->
    assert(state[MESSAGES % DEPTH] == STATE(MESSAGES, TAKEN));
    COLLECT;
    d_step { for (i : 0 .. SLOTS - 1) { assert(!in_use[i]) } }
  fi;
  publisher_gone = true
}

active proctype reader() provided (!reader_gone) {
  byte position = 1, taken, returned, seen, ticket, slot, held, k;
  byte held_ticket[HELD], held_slot[HELD], held_frame[HELD];
  bool ended, has_asked;

  do
  :: held > 0 -> /* Release either message, after a last read. */
    atomic { if :: k = 0 :: k = held - 1 fi; assert(frame[held_slot[k]] == held_frame[k]) };
    d_step {
      returned_ticket[returned % TICKETS] = held_ticket[k];
      returned_count[returned % TICKETS] = returned + 1;
      returned++;
      held--;
      held_ticket[k] = held_ticket[held]; held_slot[k] = held_slot[held];
      held_frame[k] = held_frame[held];
      held_ticket[held] = 0; held_slot[held] = 0; held_frame[held] = 0; k = 0
    }
  :: held < HELD ->
    ended = publisher_gone;
    seen = state[position % DEPTH];
    if
    :: seen == STATE(position, QUEUED) ->
#ifndef FAULT_COPY_AFTER_TAKE
      ticket = entry_ticket[position % DEPTH];
      slot = entry_slot[position % DEPTH];
#endif
      if
      :: atomic { state[position % DEPTH] == seen -> state[position % DEPTH] = STATE(position, TAKEN) };
#ifdef FAULT_COPY_AFTER_TAKE
        ticket = entry_ticket[position % DEPTH];
        slot = entry_slot[position % DEPTH];
#endif
        d_step {
          assert(frame[slot] == position);
          held_ticket[held] = ticket; held_slot[held] = slot; held_frame[held] = position;
          held++; taken++; position++
        };
        if
        :: atomic { wake_publisher -> wake_publisher = false }; publisher_bell = true
        :: else
        fi
      :: else
      fi
    :: seen == STATE(position, DROPPED) -> position++
    :: seen / 4 >= position + DEPTH -> position = seen / 4 - DEPTH + 1
    :: seen / 4 < position ->
      if
      :: ended ->
        /* What was pushed has been taken or dropped; at most one more was offered. */
        assert(position - 1 == pushed && pushed - taken == drops_made && offered - pushed <= 1);
        break
      :: !ended && !has_asked ->
        wake_reader = true;
        has_asked = true;
#ifdef FAULT_SLEEP_WITHOUT_LOOKING
        goto sleep
#endif
      :: !ended && has_asked && held == 0 ->
sleep:  atomic { reader_bell || publisher_gone -> reader_bell = false; has_asked = false }
      :: else
      fi
    :: else -> assert(false)
    fi;
    d_step { seen = 0; ticket = 0; slot = 0; ended = false }
  od;
  reader_gone = true
}

/* Kills one of them, or neither, at any moment. Whenever nothing can move, it must be because all
 * is done: a killed process stays where it is, so spin's own check of end states is of no use. */
active proctype fate() {
  if
  :: publisher_gone = true
  :: reader_gone = true
  :: skip; timeout -> assert(has_sent_all); is_quiet = true
  fi;
  timeout -> assert(publisher_gone && reader_gone)
}
