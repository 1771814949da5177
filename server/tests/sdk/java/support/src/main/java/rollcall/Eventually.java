package rollcall;

import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.function.Executable;

/** Waits on a state that has no event to announce it. */
final class Eventually {
  private static final Duration PATIENCE = Duration.ofSeconds(30);
  private static final long RETRY_MILLIS = 50;

  private Eventually() {}

  /** Repeats a check until it passes. At the deadline, its last failure is the test's. */
  static void eventually(Executable check) throws Throwable {
    Instant deadline = Instant.now().plus(PATIENCE);
    while (true) {
      try {
        check.execute();
        return;
      } catch (AssertionError | RuntimeException failure) {
        if (Instant.now().isAfter(deadline)) {
          throw failure;
        }
        Thread.sleep(RETRY_MILLIS);
      }
    }
  }
}
