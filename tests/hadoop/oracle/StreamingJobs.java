import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.TreeMap;

import com.google.gson.Gson;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs Streaming jobs one after another in one JVM, in local mode. Each line of input is a job's
 * arguments, and each line of output is its exit code and counters, both as JSON.
 */
public class StreamingJobs extends StreamJob {
  public static void main(String[] arguments) throws Exception {
    var answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    org.apache.log4j.BasicConfigurator.configure();
    org.apache.log4j.Logger.getRootLogger().setLevel(org.apache.log4j.Level.WARN);
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var json = new Gson();
    for (String line; (line = requests.readLine()) != null; ) {
      var job = new StreamingJobs();
      int status = job.status(json.fromJson(line, String[].class), arguments[0]);
      answers.println(json.toJson(new Object[] {status, status == 0 ? job.counters() : Map.of()}));
    }
    System.exit(0);
  }

  private int status(String[] arguments, String scratch) {
    var settings = new Configuration();
    settings.set("hadoop.tmp.dir", scratch);
    settings.set("mapreduce.jobtracker.staging.root.dir", scratch + "/staging");
    settings.setInt("mapreduce.client.completion.pollinterval", 5);
    settings.setInt("mapreduce.client.progressmonitor.pollinterval", 5);
    settings.setInt("mapreduce.task.io.sort.mb", 4);
    try {
      return ToolRunner.run(settings, this, arguments);
    } catch (Exception error) {
      // An exception that leaves `main` ends a JVM with status 1.
      error.printStackTrace();
      return 1;
    }
  }

  private Map<String, Long> counters() throws Exception {
    var totals = new TreeMap<String, Long>();
    for (var group : running_.getCounters()) {
      for (var counter : group) {
        totals.put(group.getDisplayName() + "," + counter.getDisplayName(), counter.getValue());
      }
    }
    return totals;
  }
}
