/*
 * The refund steps for one payment. docs/model.md states the bounds and the assumptions.
 *
 * Each atomic block is one ledger statement or one Stripe request.
 */
#define PAID_AMOUNT 4
#define FIRST_TOTAL 3
#define SECOND_TOTAL 2
#define KEY_COUNT (2 * PAID_AMOUNT + 3)

mtype = { STORED_SUCCESS, STORED_ERROR };

/* Stripe. Idempotency keys are numbered from 1, and 0 means none. */
byte refunded;
mtype storedReply[KEY_COUNT];
bool isListed[KEY_COUNT];       /* a refund has this key in its metadata */
byte delayedKey, delayedAmount; /* a refund that Stripe executes after its 500 response */

/* The lowest total that an operator has stated. */
byte lowestTotal = FIRST_TOTAL;

/* The charge's row in each ledger. */
byte total[LEDGERS] = FIRST_TOTAL;
byte pendingKey[LEDGERS];
bool hasStoredError[LEDGERS];
byte recordedRefunded[LEDGERS];

/* For each worker: the row has changed since it read it; it has listed the refunds; it has stored a pending refund. */
bool isOutdated[2], hasListed[2], isSending[2];

#define LEDGER_OF(worker) (worker % LEDGERS)
#define IS_SENDING(ledger) ((isSending[0] && LEDGER_OF(0) == ledger) || (isSending[1] && LEDGER_OF(1) == ledger))

inline changeVersion(changed) {
	isOutdated[0] = isOutdated[0] || LEDGER_OF(0) == changed;
	isOutdated[1] = isOutdated[1] || LEDGER_OF(1) == changed
}

inline executeRefund(refundKey, refundAmount) {
	if
	:: refunded + refundAmount <= PAID_AMOUNT ->
		refunded = refunded + refundAmount;
		isListed[refundKey] = true;
		assert(PAID_AMOUNT - refunded >= lowestTotal)
	:: else
	fi
}

proctype worker(byte id) {
	byte ledger = LEDGER_OF(id), rowTotal, rowKey, seen, key;
	bool rowHasError, leaseHasEnded, isBlocked;
restart:
	atomic {
		hasListed[id] = false; isSending[id] = false;
		rowTotal = 0; rowKey = 0; seen = 0; key = 0; rowHasError = false; leaseHasEnded = false; isBlocked = false
	}
	atomic { /* read the row */
		isOutdated[id] = false;
		rowTotal = total[ledger]; rowKey = pendingKey[ledger]; rowHasError = hasStoredError[ledger];
		/* Within the lease, a request is sent and executed, unless its worker has recorded a 500. */
		leaseHasEnded = !IS_SENDING(ledger) && (delayedKey == 0 || rowHasError)
	}
	atomic { /* list the refunds */
#ifdef WITHOUT_LIST
		seen = recordedRefunded[ledger];
#else
		seen = refunded;
#endif
		hasListed[id] = true;
#ifdef WITHOUT_STOP_AFTER_500
		rowHasError = false;
#endif
#ifndef WITHOUT_PENDING_REFUND
		isBlocked = rowKey != 0 && !isListed[rowKey] && (rowHasError || !leaseHasEnded);
#endif
		if
		:: isBlocked || PAID_AMOUNT - seen <= rowTotal -> goto restart
		:: else
		fi
	}
	atomic { /* store the pending refund */
#ifdef WITHOUT_SHARED_KEY
		key = 1 + id;
#else
		key = 1 + 2 * seen + rowTotal - SECOND_TOTAL;
#endif
		if
#ifdef WITHOUT_CONDITIONAL_WRITE
		:: true ->
#else
		:: !isOutdated[id] ->
#endif
			pendingKey[ledger] = key; hasStoredError[ledger] = false; isSending[id] = true;
			changeVersion(ledger);
			isOutdated[id] = false
		:: goto restart
		fi
	}
	atomic { /* request the refund */
		if
		:: storedReply[key] == 0 -> storedReply[key] = STORED_SUCCESS; executeRefund(key, PAID_AMOUNT - seen - rowTotal)
		:: storedReply[key] == 0 -> storedReply[key] = STORED_ERROR
		:: storedReply[key] == 0 && delayedKey == 0 -> storedReply[key] = STORED_ERROR; delayedKey = key; delayedAmount = PAID_AMOUNT - seen - rowTotal
		:: storedReply[key] != 0
		:: goto restart
		fi;
		rowHasError = storedReply[key] == STORED_ERROR
	}
	atomic { /* record the reply, unless it is lost or the worker crashes */
		if
		:: rowHasError && pendingKey[ledger] == key -> hasStoredError[ledger] = true; changeVersion(ledger)
		:: !rowHasError && !isOutdated[id] -> pendingKey[ledger] = 0; recordedRefunded[ledger] = PAID_AMOUNT - rowTotal; changeVersion(ledger)
		:: true
		fi;
		goto restart
	}
}

proctype environment() {
	byte key;
end:	do
	:: atomic { /* the idempotency keys expire */
#if LEDGERS == 2 && !defined(EXPIRY_AT_ANY_TIME)
		!hasListed[0] && !hasListed[1] && delayedKey == 0 ->
#endif
		for (key : 1 .. KEY_COUNT - 1) { storedReply[key] = 0 }
		key = 0
	}
	:: atomic { delayedKey != 0 -> executeRefund(delayedKey, delayedAmount); delayedKey = 0; delayedAmount = 0 }
#if LEDGERS == 1 || defined(DIFFERENT_TOTALS)
	:: atomic { total[0] == FIRST_TOTAL -> total[0] = SECOND_TOTAL; lowestTotal = SECOND_TOTAL; changeVersion(0) }
#endif
#if LEDGERS == 2
	:: atomic { pendingKey[0] = 0; hasStoredError[0] = false; recordedRefunded[0] = 0; changeVersion(0) } /* a restore */
#endif
#ifdef DASHBOARD_REFUND
	:: atomic { refunded == 0 -> refunded = 1 }
#endif
	od
}

init {
	atomic { run worker(0); run worker(1); run environment() }
}
