package rollcall;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;

/** Marks a test that runs only against a server with auth on. */
@Retention(RetentionPolicy.RUNTIME)
@EnabledIfEnvironmentVariable(named = "SDK_USERNAME", matches = ".+", disabledReason = "no auth")
@interface WithAuthOn {}
