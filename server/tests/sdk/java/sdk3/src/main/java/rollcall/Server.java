package rollcall;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** A Rollcall process on a loopback address of its own. */
final class Server implements AutoCloseable {
  private static final AtomicInteger TAKEN = new AtomicInteger();

  final String address;
  private final Process process;

  Server(String ip, Path home, String... flags) throws IOException {
    address = ip + ":18848";
    List<String> command = new ArrayList<>(List.of(System.getenv("ROLLCALL_BINARY"), "serve"));
    command.addAll(List.of("--bind", ip, "--port", "18848"));
    command.addAll(List.of(flags));
    process = new ProcessBuilder(command).directory(home.toFile()).start();
    waitForLog("listening");
  }

  static String unusedIp() {
    return "127.0." + (ProcessHandle.current().pid() % 250 + 2) + "." + TAKEN.incrementAndGet();
  }

  void waitForLog(String text) {
    BufferedReader log = process.errorReader();
    if (log.lines().noneMatch(line -> line.contains(text))) {
      throw new IllegalStateException("the server ended without logging: " + text);
    }
  }

  /** Sends SIGTERM, and returns the exit status. */
  int terminate() throws InterruptedException {
    // Process.destroy would also close the pipe that the server logs to.
    process.toHandle().destroy();
    return process.waitFor();
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
