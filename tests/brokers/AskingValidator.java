import java.io.IOException;
import java.io.InputStream;
import java.net.Proxy;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.Set;

import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;

import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Takes a token if the test's server at the JAAS option `url` names its principal. */
public class AskingValidator implements AuthenticateCallbackHandler {
    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    private String url;

    @Override
    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {
        url = (String) entries.getFirst().getOptions().get("url");
    }

    @Override
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback validation) {
                String value = validation.tokenValue();
                try (InputStream answer = URI.create(url + value).toURL().openConnection(Proxy.NO_PROXY).getInputStream()) {
                    long now = System.currentTimeMillis();
                    validation.token(new Token(value, Set.of(), now + 900_000, new String(answer.readAllBytes()), now));
                } catch (IOException refusal) {
                    validation.error("invalid_token", null, null);
                }
            }
        }
    }

    @Override
    public void close() {}
}
