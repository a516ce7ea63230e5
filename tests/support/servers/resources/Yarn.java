import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.DelegateToFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** Runs a ResourceManager and a NodeManager until EOF on standard input. */
public class Yarn {
  public static void main(String[] arguments) {
    try {
      Thread.currentThread().setContextClassLoader(PureJavaLocalFs.class.getClassLoader());
      DefaultMetricsSystem.setMiniClusterMode(true);
      var node = new NodeManager();
      for (Service service : new Service[] {new ResourceManager(), node}) {
        var conf = new YarnConfiguration();
        conf.set("fs.AbstractFileSystem.file.impl", PureJavaLocalFs.class.getName());
        service.init(conf);
        service.start();
      }
      System.out.println("Started");
      System.in.read();
      // stop() kills the containers, which have their own process groups, but is slow to return.
      new Thread(node::stop).start();
      var containers = node.getNMContext().getContainers().values();
      while (containers.stream().anyMatch(
          container -> container.getContainerState() != ContainerState.DONE))
        Thread.sleep(200);
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  /** Maven has no native libhadoop, without which YARN forks `chmod` for each unpacked file. */
  public static class PureJavaLocalFs extends DelegateToFileSystem {
    public PureJavaLocalFs(URI uri, Configuration conf) throws IOException, URISyntaxException {
      super(uri, new RawLocalFileSystem(), conf, "file", false);
    }

    @Override
    public void setPermission(Path path, FsPermission permission) throws IOException {
      var file = ((RawLocalFileSystem) fsImpl).pathToFile(path).toPath();
      Files.setAttribute(file, "unix:mode", (int) permission.toShort());
    }
  }
}
