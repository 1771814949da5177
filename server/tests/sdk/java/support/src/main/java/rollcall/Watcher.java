package rollcall;

import static java.util.stream.Collectors.toMap;

import com.alibaba.nacos.api.naming.listener.Event;
import com.alibaba.nacos.api.naming.listener.EventListener;
import com.alibaba.nacos.api.naming.listener.NamingEvent;
import com.alibaba.nacos.api.naming.pojo.Instance;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Keeps each list that the SDK reports, as the weight at each port. */
final class Watcher implements EventListener {
  final BlockingQueue<Map<Integer, Double>> lists = new LinkedBlockingQueue<>();

  static Map<Integer, Double> weights(List<Instance> instances) {
    return instances.stream().collect(toMap(Instance::getPort, Instance::getWeight));
  }

  @Override
  public void onEvent(Event event) {
    lists.add(weights(((NamingEvent) event).getInstances()));
  }

  /** Waits for a list, or else for the test's timeout. */
  void assertSees(Map<Integer, Double> expected) throws InterruptedException {
    Map<Integer, Double> seen;
    do {
      seen = lists.take();
    } while (!seen.equals(expected));
  }
}
