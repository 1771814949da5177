package rollcall;

/** The interface that the provider exports. */
public interface Greeter {
  String greet(String name);
}
