package rollcall;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Runs a class in a JVM of its own, with this JVM's options and class path. */
final class Program {
  private Program() {}

  static Process start(Class<?> main, String... arguments) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    command.addAll(List.of(arguments));
    return new ProcessBuilder(command)
        .redirectOutput(Redirect.DISCARD)
        .redirectError(Redirect.INHERIT)
        .start();
  }

  /** Asks a program to shut down in good order, and waits until it has. */
  static void stop(Process program) throws IOException, InterruptedException {
    program.getOutputStream().close();
    program.waitFor();
  }

  /** Keeps the calling program running until its parent stops it or ends. */
  static void runUntilStopped() throws IOException {
    System.in.readAllBytes();
    System.exit(0);
  }
}
