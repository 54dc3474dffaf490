/*
 * The payment steps for one charge. docs/model.md states the bounds and the assumptions.
 *
 * Each atomic block is one ledger statement or one Stripe request. A crash and a lost reply
 * are the same step: the request has taken effect, and the worker starts again from the row.
 */
#ifdef OPERATOR
#define MAX_INTENTS 2
#else
#define MAX_INTENTS 3
#endif

mtype = { OPEN, PAID, CANCELED };

/* Stripe. PaymentIntents are numbered from 1 in order of creation, and 0 means none. */
mtype status[MAX_INTENTS + 1];
byte intentCount;
byte keyIntent;      /* the reply stored under the create's idempotency key */
byte delayedConfirm; /* a confirm that Stripe executes after its worker has given up */
byte listedCount;    /* the number of PaymentIntents that lists show, which never falls */
byte paymentCount;

/* The charge's row in each ledger. */
byte rowIntent[LEDGERS];
bool rowClosed[LEDGERS];

/* Forgets all local state, within the current step. */
#define restart() listedOpen[1] = false; listedOpen[2] = false; listedOpen[MAX_INTENTS] = false; \
	i = 0; own = 0; selected = 0; isStale = false; isPaid = false; goto start

inline executeConfirm(intent) {
	if
	:: status[intent] == OPEN ->
		status[intent] = PAID;
		paymentCount++;
		assert(paymentCount == 1);
		assert(!rowClosed[0])
	:: else
	fi
}

/*
 * A list may trail Stripe's writes: it shows the oldest PaymentIntents, and, without OPERATOR, may show any as still open.
 * selected is the paid one if there is one, and else the oldest open one.
 */
inline listIntents() {
	select(listedCount : listedCount .. intentCount);
#ifdef WITHOUT_STALE_CHECK
	isStale = false;
#else
	isStale = listedCount < own;
#endif
	for (i : 1 .. MAX_INTENTS) {
		if
#ifdef WITHOUT_DEDUPLICATION
		:: isStale || i != own
#else
		:: isStale || (i > listedCount && i != own)
#endif
		:: else ->
			if
			:: status[i] == PAID -> selected = i; isPaid = true
			:: status[i] == CANCELED
#ifdef OPERATOR
			:: status[i] == OPEN ->
#else
			:: true ->
#endif
				listedOpen[i] = true;
				selected = (selected == 0 -> i : selected)
			fi
		fi
	}
	i = 0
}

/* Cancels each listed open PaymentIntent but keep, one request each. A paid one makes the caller start again. */
inline cancelIntents(keep) {
	do
	:: atomic {
		i = 1;
		do
		:: i <= MAX_INTENTS && (!listedOpen[i] || i == keep) -> i++
		:: else -> break
		od;
		if
		:: i > MAX_INTENTS -> break
		:: else ->
			listedOpen[i] = false;
			if
			:: status[i] != PAID -> status[i] = CANCELED
#ifdef WITHOUT_CANCEL_CHECK
			:: status[i] == PAID
#endif
			:: restart()
			fi
		fi;
		i = 0
	}
	od
}

/* Writes the row if it still has the PaymentIntent expected and is not closed. Otherwise the caller starts again. */
inline writeIntent(expected, next) {
	if
#ifdef WITHOUT_CONDITIONAL_WRITE
	:: rowIntent[ledger] = next
#else
	:: rowIntent[ledger] == expected && !rowClosed[ledger] -> rowIntent[ledger] = next
#endif
	:: restart()
	fi
}

proctype worker(byte ledger) {
	byte i, own, selected;
	bool listedOpen[MAX_INTENTS + 1], isStale, isPaid;
start:
	own = rowIntent[ledger];
	if
	:: own == 0 -> /* also if the row is closed, as for a worker that read it earlier */
		atomic { /* step 2 */
			if
			:: keyIntent == 0 && intentCount < MAX_INTENTS -> intentCount++; keyIntent = intentCount; status[keyIntent] = OPEN
			:: keyIntent != 0
			:: else -> restart()
			fi;
			own = keyIntent
		}
		atomic { writeIntent(0, own) } /* step 3 */
	:: else
	fi;
	atomic { /* step 4 */
		listIntents();
		if
		:: isStale || isPaid -> restart()
		:: else
		fi
	}
	if
	:: selected != own -> atomic { writeIntent(own, selected) } /* with none selected, a retry may create another */
	:: else
	fi;
	cancelIntents(selected);
	atomic { /* step 5 */
		if
		:: selected != 0 -> executeConfirm(selected)
		:: selected != 0 && delayedConfirm == 0 -> delayedConfirm = selected
		:: true /* a decline, or a crash before the request */
		fi;
		restart()
	}
}

/* cancel, mark-paid or import. */
proctype operator() {
	byte i, own, selected;
	bool listedOpen[MAX_INTENTS + 1], isStale, isPaid;
start:
	own = rowIntent[0];
#ifndef WITHOUT_CANCEL_BEFORE_CLOSE
	if
	:: own != 0 ->
		atomic {
			listIntents();
			if
			:: isStale || isPaid -> restart()
			:: else
			fi
		}
		cancelIntents(0)
	:: else
	fi;
#endif
	atomic {
		if
		:: rowIntent[0] == own -> rowIntent[0] = 0; rowClosed[0] = true; assert(paymentCount == 0)
		:: else -> restart()
		fi
	}
}

proctype environment() {
end:	do
	:: atomic { keyIntent != 0 -> keyIntent = 0 } /* the key expires, or the attempt gets a new one */
	:: atomic { delayedConfirm != 0 -> executeConfirm(delayedConfirm); delayedConfirm = 0 }
#ifndef OPERATOR
	:: rowIntent[0] = 0 /* a ledger is restored or lost */
	:: rowIntent[LEDGERS - 1] = 0
#endif
	od
}

init {
	atomic {
		run worker(0);
		run worker(LEDGERS - 1);
		run environment();
#ifdef OPERATOR
		run operator()
#endif
	}
}
