/** An error that is returned to the client: an AMQP condition, and a status code for request-response operations. */
export class AmqpError extends Error {
  /**
   * @param {string} condition
   * @param {string} description
   */
  constructor(condition, description, status = 400) {
    super(description);
    this.condition = condition;
    this.description = description;
    this.status = status;
  }
}

/**
 * Runs operation and passes an AmqpError to onError. Any other error is a bug in the hub, and is rethrown.
 * @param {() => void} operation
 * @param {(error: AmqpError) => void} onError
 */
export function catchAmqpError(operation, onError) {
  try {
    operation();
  } catch (error) {
    if (!(error instanceof AmqpError)) throw error;
    onError(error);
  }
}
