package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rollcall.Provider.instance;

import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.NamingService;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** Subscribers never see a live provider removed while servers restart under them. */
@Tag("restart")
@Timeout(180)
@Execution(ExecutionMode.CONCURRENT)
class RestartTest {
  private static final int CLIENTS = 6;

  private final List<Server> servers = new ArrayList<>();
  private final List<NamingService> clients = new ArrayList<>();
  private final List<Watcher> watchers = new ArrayList<>();
  private final Map<Integer, Double> live = new HashMap<>();
  private final String service = "restart-" + UUID.randomUUID();

  @TempDir Path home;

  @AfterEach
  void stop() throws Exception {
    for (NamingService client : clients) {
      client.shutDown();
    }
    servers.forEach(Server::close);
  }

  @Test
  void rollingRestart() throws Exception {
    List<String> ips = Stream.generate(Server::unusedIp).limit(3).toList();
    Files.write(home.resolve("cluster.conf"), ips);
    Files.writeString(home.resolve("secret"), UUID.randomUUID().toString());
    for (String ip : ips) {
      servers.add(startMember(ip));
    }
    servers.forEach(server -> server.waitForLog("ready"));
    startClients();

    restartMember(0, ips.get(0));
    restartMember(1, ips.get(1));
    Process doomed = startDoomed(servers.get(2));
    assertEquals(0, servers.get(2).terminate());
    doomed.destroyForcibly().waitFor();
    restartMember(2, ips.get(2));
    assertNobodyWasRemoved();
  }

  @Test
  void killingTheOnlyNode() throws Exception {
    String ip = Server.unusedIp();
    servers.add(new Server(ip, home));
    startClients();

    Process doomed = startDoomed(servers.get(0));
    servers.get(0).close();
    doomed.destroyForcibly().waitFor();
    servers.set(0, new Server(ip, home));
    assertNobodyWasRemoved();
  }

  private Server startMember(String ip) throws Exception {
    String[] flags = {
      "--cluster-conf", "cluster.conf", "--cluster-secret-file", "secret", "--data-dir", ip
    };
    return new Server(ip, home, flags);
  }

  private void restartMember(int index, String ip) throws Exception {
    assertEquals(0, servers.get(index).terminate());
    servers.set(index, startMember(ip));
    servers.get(index).waitForLog("ready");
  }

  /** Starts a provider that is to die while its only server is down. */
  private Process startDoomed(Server server) throws Exception {
    Process doomed = Provider.start(server.address, service, CLIENTS);
    followUntil(true);
    return doomed;
  }

  /** Each client both provides and subscribes. */
  private void startClients() throws Exception {
    String addresses = String.join(",", servers.stream().map(server -> server.address).toList());
    for (int port = 0; port < CLIENTS; port++) {
      clients.add(NamingFactory.createNamingService(addresses));
      watchers.add(new Watcher());
      clients.get(port).registerInstance(service, instance(port, 1));
      clients.get(port).subscribe(service, watchers.get(port));
      live.put(port, 1.0);
    }
    for (Watcher watcher : watchers) {
      watcher.assertSees(live);
    }
  }

  /** The dead provider goes when the grace period is over, and all that was in doubt with it. */
  private void assertNobodyWasRemoved() throws Exception {
    followUntil(false);
  }

  private void followUntil(boolean doomedIsListed) throws Exception {
    for (Watcher watcher : watchers) {
      Map<Integer, Double> seen;
      do {
        seen = watcher.lists.take();
        assertTrue(seen.keySet().containsAll(live.keySet()), seen.toString());
      } while (seen.containsKey(CLIENTS) != doomedIsListed);
    }
  }
}
